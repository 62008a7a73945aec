"""One throwaway cluster for each size: python experiment.py --multirun workers=1,2"""

from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from kubewright.stacks.sweep import throwaway


@hydra.main(config_path=".", config_name="config", version_base=None)
def experiment(config: DictConfig) -> None:
    with throwaway(config.stack) as cluster:
        result = cluster.kubectl(*config.command)
    Path(HydraConfig.get().runtime.output_dir, "result.txt").write_text(result)


if __name__ == "__main__":
    experiment()
