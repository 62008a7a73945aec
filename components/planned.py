"""From settings and earlier state to the context of one run."""

from datetime import date

import pulumi
from pulumi import ResourceOptions
from pulumi.runtime import is_dry_run

from kubewright.components.context import ClusterContext
from kubewright.components.history import Remembering
from kubewright.components.identity import ClusterIdentity
from kubewright.components.machines import backend_for
from kubewright.components.neighbours import Neighbour, move_in
from kubewright.components.settings import Settings
from kubewright.model import rules, unused_rules
from kubewright.model.errors import ConfigError
from kubewright.model.intent import Intent, decide
from kubewright.model.load import parse, warnings
from kubewright.model.restoring import misfits, other_minor
from kubewright.model.run import Credentials
from kubewright.model.screens import announcement
from kubewright.model.supplied import read_supplied
from kubewright.operations.inspection.patches import review
from kubewright.operations.project.stack_files import as_typed


class Planned(Remembering):
    """A component with a Plan and an identity of its own: a `Cluster`, or a `VmPool` that is part of none."""

    def _begin(self, kind: str, name: str, settings: Settings, opts: ResourceOptions | None) -> ClusterContext:
        """Registers the component. Raises ConfigError for bad settings and refused changes."""
        config = as_typed(settings.config, pulumi.get_stack())
        plan = parse(config, pulumi.get_stack())  # before the first resource, this one included
        opts = ResourceOptions.merge(opts, ResourceOptions(state_migrations=backend_for(plan).migrations(plan)))
        self._register(kind, name, ResourceOptions.merge(opts, ResourceOptions(depends_on=list(settings.sources))))
        history, last = self.history, self.history.intent
        restoring = last if last and last.restoring and not history.finished else None
        # A restore has no machines at first, and its Plan holds the hosts, ids and cards that the backup knew.
        if standing := restoring.plan if restoring else history.standing:
            plan = parse(config, pulumi.get_stack(), standing)
        if settings.bare_identity and last and history.machines and not last.supplied_identity:
            pulumi.warn("identity: is not used, because the machines were made without it; remove it", self)
            settings = settings.without_identity()
        supplied = read_supplied(settings.config.get("kubewright:identity"))
        # `kubewright restore` cannot check settings that only the program has.
        if restoring and (problems := misfits(restoring, plan, supplied.digest) + other_minor(restoring, plan)):
            raise ConfigError(f"the config does not fit the backup: {problem}" for problem in problems)
        move_in(Neighbour(name, plan, bool(history.completed and history.completed.plan.name == plan.name)))
        self.plan = plan
        intent = decide(plan, history, date.today(), supplied.digest)
        for warning in unused_rules.tokens(plan, settings.config):
            pulumi.warn(warning, self)
        self._announce(intent)
        identity = ClusterIdentity(name, plan, supplied, ResourceOptions(parent=self))
        credentials = Credentials.from_config(settings.config)
        return ClusterContext(name, plan, history, intent, identity, credentials, settings.secret_keys)

    def _announce(self, intent: Intent) -> None:
        """Only a new run is worth the time that talosctl takes."""
        if intent.run is self.history.intent:
            for warning in rules.mistakes(self.plan):
                pulumi.warn(warning, self)
            return
        patches = review(self.history.standing if self.history.established else None, self.plan)
        if patches.refusals:
            raise ConfigError(patches.refusals)
        for warning in (*warnings(self.plan), *patches.warnings):
            pulumi.warn(warning, self)
        if text := announcement(self.plan, intent.changes, intent.notes, pulumi.get_stack(), is_dry_run()):
            pulumi.info(text, self)
