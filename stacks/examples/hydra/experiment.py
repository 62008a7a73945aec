"""One throwaway cluster for each case: python experiment.py --multirun scheduler=kubernetes,slurm workers=1,2"""

from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from kubewright.stacks.sweep import throwaway


@hydra.main(config_path=".", config_name="config", version_base=None)
def experiment(config: DictConfig) -> None:
    results = Path(HydraConfig.get().runtime.output_dir)
    with throwaway(config.stack, config.scheduler) as cluster:
        if cluster.kubeconfig:
            (results / "result.txt").write_text(cluster.kubectl(*config.command))
        (results / "job.txt").write_text("".join(cluster.run(config.job, tasks=max(1, config.workers))))


if __name__ == "__main__":
    experiment()
