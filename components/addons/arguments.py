"""The arguments of an add-on that is used alone. Each is read as the key of a stack file that it stands for."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pulumi import Input, Output, Resource, ResourceOptions
from pydantic.alias_generators import to_camel

from kubewright.components.addons.api import read_login
from kubewright.components.addons.installer import Installer
from kubewright.components.inputs import UNKNOWN, ProgramError, resolve, within
from kubewright.model.addons.values import Values, nested
from kubewright.model.charts import BUILT_IN
from kubewright.model.config.stack import read_config
from kubewright.model.errors import ConfigError
from kubewright.model.merge import merge
from kubewright.model.plan import Addons, Network, Plan
from kubewright.model.planner import addons
from kubewright.model.planner.draft import Draft

# These reach nothing but the release's values, so they may be secret, and unknown in a preview.
STAND_INS = {"values.*": UNKNOWN, "values": {}, "endpoint": "https://unknown.invalid", "token": "a@b!c=unknown"}
OURS = ("kubeconfig", "cluster_identifier", "wait", "token")  # no key stands for these


@dataclasses.dataclass(kw_only=True, repr=False)
class ReleaseArgs:
    """Where an argument is None, the stack file's default holds."""

    kubeconfig: Input[str]
    """The text of a kubeconfig. Its current context is used."""
    cluster_identifier: Input[str] | None = None
    """Without it, a kubeconfig with another server or CA counts as another cluster, and replaces the release."""
    version: Input[str] | None = None
    """The chart's exact version. Required unless the chart is local."""
    repo: Input[str] | None = None
    chart: Input[str] | None = None
    namespace: Input[str] | None = None
    values: Input[Mapping[str, Any]] | None = None
    """Helm values, merged last. They may hold Outputs at any depth."""
    install_only: Input[bool] | None = None
    wait: Input[bool] = True
    """Whether `up` waits for the release's pods."""


class Arguments:
    """`keys` says where the arguments belong that are not in the add-on's own section."""

    def __init__(self, name: str, release: str, args: ReleaseArgs, keys: Mapping[str, str]) -> None:
        self._name, self._release, self._args = name, release, args
        self._title = f"{type(args).__name__.removesuffix('Args')} {name}"
        own = {field.name: f"{BUILT_IN[release].key}.{to_camel(field.name)}" for field in dataclasses.fields(args)}
        self._keys = {argument: key for argument, key in (own | dict(keys)).items() if argument not in OURS}

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Ends the program without a traceback, and with problems that name arguments."""
        try:
            yield
        except ConfigError as error:
            raise ProgramError(f"{self._title}: {self._reword(it)}" for it in error.problems) from None

    def _reword(self, message: str) -> str:
        for argument, key in self._keys.items():
            message = re.sub(rf"\b{re.escape(key)}\b", argument, message)
        return message.replace("take it out of `addons`", f"remove {self._title}")

    def read(self, sections: Mapping[str, Any]) -> Draft:
        """`sections` are the rest of the stack file. Sets `given`, the arguments without their Outputs."""
        self._found = resolve(
            dataclasses.replace(self._args, kubeconfig="", cluster_identifier=None), stand_ins=STAND_INS
        )
        self.given: dict[str, Any] = vars(self._found.value)
        if exposed := sorted(it for it in self._found.secrets if not any(within(it, place) for place in STAND_INS)):
            raise ConfigError(
                f"{it}: is a secret, and would be stored in clear text; give a plain one" for it in exposed
            )
        kubeconfig = resolve(self._args.kubeconfig, "kubeconfig", stand_ins={"kubeconfig": UNKNOWN})
        if not kubeconfig.unknowns:
            read_login(kubeconfig.value)  # with an empty one, the provider would take this machine's own cluster
        given = (nested(key, self.given[it]) for it, key in self._keys.items() if self.given[it] is not None)
        config, problems = read_config(
            merge({"network": {}}, nested(BUILT_IN[self._release].key, {}), sections, *given)
        )
        draft = Draft(config, self._name, None)
        # The other problems are of sections that only a whole cluster has.
        problems = [it for it in (*problems, *addons.problems(draft)) if it.startswith(tuple(self._keys.values()))]
        if problems := problems or list(self._problems(addons.build(draft))):
            raise ConfigError(problems)
        return draft

    def _problems(self, built: Addons) -> Iterator[str]:
        if any(chart.version for chart in built.releases().values()) and self.given["version"] is None:
            yield "version: is missing; name the chart's version, so that it never changes by itself"
        if not isinstance(self.given["wait"], bool):
            yield "wait: is not True or False; give one of the two"

    def plan(self, draft: Draft, values: Values, network: Mapping[str, Any], **fields: Any) -> Plan:
        """A Plan of this one add-on, in a cluster whose nodes and subnet are not known. `values` are defaults."""
        chart = addons.build(draft).releases()[self._release]
        chart = chart.model_copy(update={"on_control_planes": True, "values": merge(values, chart.values)})
        anywhere = {"subnet": "0.0.0.0/0", "gateway": "0.0.0.0", "pods": (), "services": ()}
        return Plan(
            name=self._name,
            distribution=draft.config.cluster.distribution,
            network=Network.model_validate(merge(anywhere, network)),
            nodes=(),
            addons=Addons.model_validate({BUILT_IN[self._release].field: chart}),
            **fields,
        )

    def installer(self, owner: Resource, plan: Plan, opts: ResourceOptions | None) -> Installer:
        installer = Installer(
            self._name,
            owner,
            plan,
            Output.secret(self._args.kubeconfig),
            carry=lambda _, values: self._found.output(values),
            awaited=[self._release] if self.given["wait"] else [],
            deleted_with=opts.deleted_with if opts else None,
            reword=self._reword,
        )
        installer.connect(self._args.cluster_identifier, [])
        return installer
