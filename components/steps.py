"""The steps as resources. Their logic is in kubewright.operations.steps."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from pulumi import Output, Resource, ResourceOptions
from pulumi_command import local

from kubewright.components.context import ClusterContext
from kubewright.components.machine_config.base import MachineConfig
from kubewright.model.config.stack import SECRET_KEYS
from kubewright.model.history import INTENT_COMMAND, STEP_COMMAND
from kubewright.model.plan import Node, Plan
from kubewright.model.run import Login, Watch, packed, unpacked


class Steps:
    """Declares steps that all work from one run. Any new input makes the plugin run a step's `create` again."""

    def __init__(self, context: ClusterContext, config: MachineConfig | None, parent: Resource):
        self._name, self._run, self._identity = context.name, context.intent.text, context.identity.identity
        self._credentials = context.credentials
        self._secret = bool(context.plan.site.secrets) or any(key not in SECRET_KEYS for key in context.secret_keys)
        self._configs = config.templates if config else ()
        self._parent = parent
        # Only with a new run, so that a release alone changes no preview.
        self._guards_talos = "guards" in json.loads(self._run)
        self._rollout: list[Resource] = []
        self._settled, self._stored = context.is_settled, context.history.steps

    def job(self, incarnations: Mapping[str, Output[str]]) -> Output[str]:
        incarnations = dict(incarnations)  # `text` runs later, when the caller may have added to its own

        def text(values: list[Any]) -> str:
            return json.dumps(
                {
                    "run": json.loads(self._run),
                    "identity": values[0].model_dump(exclude_defaults=True),
                    "credentials": self._credentials.model_dump(exclude_defaults=True),
                    "incarnations": dict(zip(incarnations, values[2:], strict=True)),
                }
                | ({"configs": [template.model_dump() for template in values[1]]} if values[1] else {})
            )

        return Output.secret(Output.all(self._identity, self._configs, *incarnations.values()).apply(text))

    def intent(self) -> Resource:
        """Records the run, and is the one place where a diff shows the Plan."""
        run: Output[str] = Output.secret(self._run) if self._secret else Output.from_input(self._run)
        return self._command("intent", INTENT_COMMAND, run, [])

    def step(self, verb: str, job: Output[str], after: Sequence[Resource]) -> local.Command:
        # STEP_COMMAND begins with `exec`; otherwise Ctrl-C ends the shell and leaves the step rolling nodes.
        step = self._command(verb, STEP_COMMAND + verb, job.apply(partial(self._as_stored, verb)), after)
        if verb == "rollout":
            self._rollout = [step]
        return step

    def _as_stored(self, verb: str, job: str) -> str:
        """The same job keeps its bytes, whichever release or zlib wrote them."""
        stored = self._stored.get(verb, "")
        return stored if unpacked(stored) == job else packed(job)

    @cached_property
    def _packed(self) -> Output[str]:
        return self.job({}).apply(packed)

    def of_wave(
        self, verb: str, number: int | None, after: Sequence[Resource], machines: Sequence[Output[str]] = ()
    ) -> local.Command:
        """It never runs again once its run has finished, whatever its input."""
        verb += f" {number}" if number else ""
        stdin = Output.all(self._packed, *machines).apply(lambda values: str(values[0]))
        return self._command(verb, STEP_COMMAND + verb, stdin, after, ["stdin"] if self._settled else None)

    def _command(
        self, verb: str, command: str, stdin: Output[str], after: Sequence[Resource], ignored: list[str] | None = None
    ) -> local.Command:
        return local.Command(
            f"{self._name}-{verb.replace(' ', '-')}",
            create=command,
            stdin=stdin,
            add_previous_output_in_env=False,
            # `pulumi up --replace` of the rollout corrects drift, and that takes the steps after it too.
            opts=ResourceOptions(
                parent=self._parent,
                depends_on=list(after),
                replace_with=self._rollout or None,
                ignore_changes=ignored,
                # It is secret, and "[diff: ~stdin]" would take a third of the room that the step's progress has.
                hide_diffs=None if verb == "intent" else ["stdin"],
            ),
        )

    def guard(self, plan: Plan, node: Node, incarnation: Output[str], after: Resource) -> Resource:
        """Pulumi must delete this before the machine, and its `delete` refuses while the node is a member.

        It comes only once etcd has started, so that machines which never formed a cluster can be replaced freely.
        """
        # As little as will do: a new input would show as a change to this node.
        servers = (plan.network.vip,) if plan.network.vip else tuple(n.address for n in plan.control_planes)

        def login(seed: str) -> Login:
            return Login(distribution=plan.distribution, address=node.address, birth=node.birth, seed=seed)

        watch: Output[str] = self._identity.apply(  # secret, as the identity is
            lambda identity: Watch(
                node=node.name,
                servers=servers,
                kubernetes=identity.kubernetes,
                etcd=identity.etcd,
                talos=identity.talos if self._guards_talos else None,
                login=None if plan.has_kubernetes else login(identity.seed),
            ).model_dump_json(exclude_none=True)
        )
        return local.Command(
            f"{node.name}-guard",
            delete=STEP_COMMAND + "guard",
            stdin=watch,
            triggers=[incarnation],
            add_previous_output_in_env=False,
            opts=ResourceOptions(
                parent=self._parent, depends_on=[after], delete_before_replace=True, deleted_with=self._parent
            ),
        )
