"""What the machine config components of all distributions do alike."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pulumi
from pulumi import ComponentResource, Output, ResourceOptions

from kubewright.components.context import ClusterContext
from kubewright.components.identity import ClusterIdentity
from kubewright.components.inputs import without_traceback
from kubewright.components.machine_config import arguments
from kubewright.components.machine_config.display import PoolConfig
from kubewright.model import files
from kubewright.model.config.stack import SECRET_KEYS
from kubewright.model.errors import ConfigError
from kubewright.model.identity import Identity
from kubewright.model.load import parse
from kubewright.model.placeholders import public_plan
from kubewright.model.plan import Node, Plan
from kubewright.model.site_secrets import without_passwords
from kubewright.model.supplied import read_supplied
from kubewright.model.templates import Source, Template, fold
from kubewright.operations.project.stack_files import read_config
from kubewright.tools.project_files import ThisProject

T = TypeVar("T")


class MachineConfig(ComponentResource):
    distribution: ClassVar[str]
    sections: ClassVar[arguments.Sections]

    templates: Output[tuple[Template, ...]]
    """Secret. What the steps apply, with like nodes once."""
    configs: Output[dict[str, str]]
    """Secret. Each node's whole config, by its name. This and the outputs below exist only outside a Cluster."""
    nodes: Output[dict[str, dict[str, str | None]]]
    """By name: each node's role, address, address6 and mac."""
    endpoint: Output[str]
    kubeconfig: Output[str] | None
    """Secret."""

    @without_traceback()
    def __init__(self, kind: str, name: str, args: Any, opts: ResourceOptions | None) -> None:
        self._in_cluster = isinstance(args, ClusterContext)
        plan = args.plan if self._in_cluster else self._read(args)  # refuses before the first resource
        super().__init__(f"kubewright:index:{kind}", name, None, opts)
        self._plan: Plan = plan
        if self._in_cluster:
            self._serve(name, args)
        else:
            self._stand_alone(name)
        self.register_outputs({})

    def _source(self, plan: Plan, node: Node) -> Source:
        """Imports the distribution's code itself, which a preview with nothing to do can then spare."""
        raise NotImplementedError

    def _also_shown(self, plan: Plan, node: Node) -> Source:
        return {}

    def _render(self, source: Source, node: Node, identity: Identity) -> str:
        raise NotImplementedError

    def _serve(self, name: str, context: ClusterContext) -> None:
        plan, last = context.plan, context.history.job
        # While the stored run is reused, so is what its steps were given, even if that is nothing.
        stored = last.configs if last and context.intent.run is context.history.intent else None
        templates = stored or fold(plan.nodes, partial(self._source, plan))
        self.templates = Output.secret(templates if stored is None else stored)
        public: Plan | None = plan
        if set(context.secret_keys) - {*SECRET_KEYS, "kubewright:addons"}:
            public, stack = None, pulumi.get_stack()
            with suppress(ConfigError):
                config = read_config(Path(f"Pulumi.{stack}.yaml"))
                public = public_plan(config, stack, plan)
        self._show(name, templates, public, reused=stored is not None)

    def _read(self, args: Any) -> Plan:
        self._given = arguments.read(args, self.sections)
        self._supplied = read_supplied(self._given.value["identity"])
        with files.reading(ThisProject()):
            plan = parse(arguments.as_stack_config(self._given.value, self.distribution), pulumi.get_stack())
        self._templates = fold(plan.nodes, partial(self._source, plan))
        problems = [
            f"pools.{node.pool}.labels: a node may not give itself {label}; set it with kubectl"
            for template in self._templates
            if (node := plan.node(template.nodes[0]))
            for label in node.labels
            if label not in json.dumps(template.source)
        ]
        if problems:
            raise ConfigError(problems)
        return plan

    def _stand_alone(self, name: str) -> None:
        plan = self._plan
        self._identity = ClusterIdentity(name, plan, self._supplied, ResourceOptions(parent=self))
        public: Plan | None = None
        with suppress(ConfigError), files.reading(ThisProject()):
            config = arguments.as_stack_config(arguments.sealed(self._given), self.distribution)
            public = public_plan(config, pulumi.get_stack())
        self._show(name, self._templates, public)

        self.templates = Output.secret(self._given.output(self._templates))
        self.configs = self._for_each(self._render)
        facts = {"role", "address", "address6", "mac"}
        self.nodes = self._given.output({node.name: node.model_dump(include=facts) for node in plan.nodes})
        self.endpoint, self.kubeconfig = self._given.output(str(plan.endpoint)), self._identity.kubeconfig

    def _for_each(self, make: Callable[[Source, Node, Identity], T]) -> Output[dict[str, T]]:
        def made(values: list[Any]) -> dict[str, T]:
            templates = {name: template for template in values[0] for name in template.nodes}
            with without_traceback():
                return {node.name: make(templates[node.name].of(node), node, values[1]) for node in self._plan.nodes}

        return Output.secret(Output.all(self.templates, self._identity.identity).apply(made))

    def _show(self, name: str, templates: tuple[Template, ...], public: Plan | None, reused: bool = False) -> None:
        """One resource for most of a pool's nodes, and one for each group that differs from them."""

        def shown(plan: Plan, node: Node, source: Source) -> Source:
            return fold([node], lambda _: source | self._also_shown(plan, node))[0].of_any(node)

        public = public and without_passwords(public)  # also those that are not encrypted
        pools: set[str] = set()
        for template in sorted(templates, key=lambda template: -len(template.nodes)):
            node = self._plan.node(template.nodes[0])
            assert node, "the templates are this Plan's"
            config, clear = shown(self._plan, node, template.of(node)), None
            if public is self._plan:
                clear = config
            elif public and (twin := public.node(node.name)):
                clear = shown(public, twin, self._source(public, twin))
            # A release that words it otherwise must not disturb an empty preview. But a value that has been encrypted
            # since must leave the state, although the Plan is the same.
            keep = reused and (clear is config or template.of(node) != self._source(self._plan, node))
            opts = ResourceOptions(parent=self, ignore_changes=["config", "secrets"] if keep else None)
            PoolConfig(f"{name}-{node.pool}" + (f"/{node.name}" if node.pool in pools else ""), config, clear, opts)
            pools.add(node.pool)
