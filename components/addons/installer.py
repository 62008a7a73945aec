"""Declares releases and objects in one cluster, with the options that every add-on needs."""

import copy
import json
from collections.abc import Callable, Collection, Mapping, Sequence

import pulumi
import pulumi_kubernetes as kubernetes
from pulumi import Alias, Input, Output, Resource, ResourceHook, ResourceHookArgs, ResourceHookBinding, ResourceOptions
from pulumi_kubernetes.helm.v3 import Release, RepositoryOptsArgs

from kubewright.components.addons import preconditions
from kubewright.components.addons.api import Api
from kubewright.components.addons.certificates import Issuer
from kubewright.components.addons.sources import Source
from kubewright.components.threads import in_thread
from kubewright.model.addons import objects
from kubewright.model.addons.values import Values
from kubewright.model.errors import KubewrightError
from kubewright.model.merge import merge
from kubewright.model.plan import Chart, Plan

# Makes a release's values as secret, and as unknown, as what the user's part of them came from.
Carry = Callable[[Chart, Input[Values]], Input[Values]]

HELM_TIMEOUT = 900  # seconds, for a chart's hooks and for a release that another waits for
RELEASE_CONTENT = ["chart", "version", "repositoryOpts", "values", "valueYamlFiles", "description"]
ANNOTATIONS = {
    # The stack file wins over an edit by hand, which would otherwise fail the next update of that field.
    "pulumi.com/patchForce": "true",
    # These objects own nothing, so a deletion need not wait for the garbage collector.
    "pulumi.com/deletionPropagationPolicy": "background",
}


def _nulls(values: Mapping[str, object]) -> Values:
    """Just the keys that are null, by which Helm removes a chart's default."""
    found = {key: _nulls(value) if isinstance(value, Mapping) else value for key, value in values.items()}
    return {key: value for key, value in found.items() if value is None or (isinstance(value, dict) and value)}


class Installer:
    """`owner` is the parent of the provider and the namespaces. Helm waits for the pods of the `awaited` releases."""

    def __init__(
        self,
        prefix: str,
        owner: Resource,
        plan: Plan,
        kubeconfig: Output[str],
        *,
        carry: Carry,
        awaited: Collection[str],
        deleted_with: Resource | None,
        reword: Callable[[str], str] = str,
    ) -> None:
        self.plan = plan
        self.releases: dict[str, Release] = {}
        self._prefix, self._owner, self._kubeconfig = prefix, owner, kubeconfig
        self._carry, self._awaited, self._reword = carry, awaited, reword
        self._namespaces: dict[str, Resource] = {}
        self._opts = ResourceOptions(parent=owner, deleted_with=deleted_with)
        self._root = self

    def lent_to(self, component: Resource) -> "Installer":
        """For another component of the same cluster. Stored state has that one's resources under the owner."""
        lent = copy.copy(self)
        lent._opts = self._opts.merge(ResourceOptions(parent=component, aliases=[Alias(parent=self._owner)]))
        return lent

    def connect(self, cluster_id: Input[str] | None, after: Sequence[Resource]) -> None:
        """Comes before any release or object."""
        self._provider = kubernetes.Provider(
            self._prefix,
            kubeconfig=self._kubeconfig,
            # Otherwise a new endpoint replaces the provider, and every add-on with it.
            cluster_identifier=cluster_id,
            # Otherwise a renewed certificate deletes its Secret first.
            enable_secret_mutable=True,
            enable_config_map_mutable=True,
            # A kept namespace, Volcano's default queue and what a killed run made are all there already.
            upsert_existing_objects=True,
            # The provider probes the API once, when it is declared.
            opts=self._opts.merge(ResourceOptions(depends_on=list(after))),
        )

    def issuer(self, addon: str) -> Issuer:
        return Issuer(self._prefix, addon, self._opts)

    def namespace(self, name: str, after: Sequence[Resource]) -> list[Resource]:
        """What a resource in this namespace has to come after."""
        if not (manifest := objects.namespace(self.plan.addons, name)):
            return list(after)
        if name not in self._namespaces:
            # Deleting a namespace deletes every volume claim in it, whoever made it.
            self._namespaces[name] = self._root.apply(manifest, after, ResourceOptions(retain_on_delete=True))
        return [*after, self._namespaces[name]]

    def apply(
        self, manifest: Values, after: Sequence[Resource], opts: ResourceOptions | None = None
    ) -> pulumi.CustomResource:
        """One object. The SDK's classes would send the same, after a second spent importing them."""
        version = manifest["apiVersion"]
        token = f"kubernetes:{version if '/' in version else f'core/{version}'}:{manifest['kind']}"
        annotated = merge(manifest, {"metadata": {"annotations": ANNOTATIONS}})
        own = ResourceOptions(provider=self._root._provider, depends_on=list(after), delete_before_replace=True)
        name = f"{self._prefix}-{manifest['metadata']['name']}"
        return pulumi.CustomResource(token, name, annotated, self._opts.merge(own).merge(opts or ResourceOptions()))

    def tls_secret(
        self, leaf: objects.Leaf, namespace: str, data: dict[str, Output[str]], after: Sequence[Resource]
    ) -> Resource:
        manifest = leaf.manifest(namespace, Output.secret(data))
        return self.apply(manifest, after, ResourceOptions(additional_secret_outputs=["data", "stringData"]))

    def once_accepted(self, plural: str, manifest: Values, needs: str) -> ResourceOptions:
        """Options for an object whose CRD or webhook comes from a pod that may still be starting."""
        hook = self._hook(
            f"{plural}-{manifest['metadata']['name']}",
            lambda api, _: preconditions.wait_until_accepted(api, plural, manifest, needs, self.plan.rollout.timeout),
        )
        return ResourceOptions(hooks=hook)

    def release(
        self,
        name: str,
        chart: Chart,
        source: Source,
        values: Input[Values],
        after: Sequence[Resource],
        *,
        chart_hooks: bool = True,
        prepare: Callable[[Api], None] | None = None,
    ) -> Release:
        def recover(api: Api, args: ResourceHookArgs) -> None:
            preconditions.forget_unfinished(api, name, chart.namespace, creating=not args.old_inputs)
            preconditions.wait_until_uninstalled(api, name, HELM_TIMEOUT)
            if prepare:
                prepare(api)

        # The SDK strips nulls from `values`, but not from a file.
        removed = _nulls(chart.values)
        own = ResourceOptions(
            provider=self._root._provider,
            depends_on=list(after),
            # A move to another namespace would otherwise clash on the chart's cluster-wide objects.
            delete_before_replace=True,
            ignore_changes=[*RELEASE_CONTENT, "skipAwait"] if chart.install_only else None,
            hooks=self._hook(f"release-{name}", recover),
        )
        self.releases[name] = Release(
            f"{self._prefix}-{name}",
            name=name,
            namespace=chart.namespace,
            chart=source.chart,
            version=source.version,
            repository_opts=RepositoryOptsArgs(repo=source.repo) if source.repo else None,
            description=preconditions.MARK + (f" from a local chart, {source.digest}" if source.digest else ""),
            values=self._carry(chart, values) if name in self.plan.addons.releases() else values,
            value_yaml_files=[pulumi.StringAsset(json.dumps(removed))] if removed else None,
            allow_null_values=True,  # otherwise an empty list is dropped, and the chart's default comes back
            reset_values=True,  # otherwise Helm keeps the old values when the last one is removed
            # The provider reads the first at install and the second at upgrade. Both mean --no-hooks.
            disable_webhooks=not chart_hooks,
            disable_crd_hooks=not chart_hooks,
            skip_await=name not in self._awaited,
            timeout=HELM_TIMEOUT,
            max_history=10,
            opts=self._opts.merge(own),
        )
        return self.releases[name]

    def _hook(self, name: str, act: Callable[[Api, ResourceHookArgs], None]) -> ResourceHookBinding:
        async def run(args: ResourceHookArgs) -> None:
            kubeconfig = await self._kubeconfig.future() or ""
            try:
                await in_thread(lambda: act(Api(kubeconfig), args))
            except KubewrightError as error:
                raise KubewrightError(self._reword(str(error))) from None

        # Hooks share one list of names in a stack, where components of two types may have the same name.
        hook = ResourceHook(f"{type(self._owner).__name__}/{self._prefix}/{name}", run)
        return ResourceHookBinding(before_create=[hook], before_update=[hook])
