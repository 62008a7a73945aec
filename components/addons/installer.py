"""Declares releases and objects in one cluster, with the options that every add-on needs."""

import json
from collections.abc import Callable, Sequence

import pulumi
import pulumi_kubernetes as kubernetes
from pulumi import Input, Output, Resource, ResourceHook, ResourceHookArgs, ResourceHookBinding, ResourceOptions
from pulumi_kubernetes.helm.v3 import Release, RepositoryOptsArgs

from kubewright.components.addons import preconditions
from kubewright.components.addons.sources import Source
from kubewright.components.threads import in_thread
from kubewright.model.addons.values import Values, merge, nulls
from kubewright.model.plan import Chart

SYSTEM_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
HELM_TIMEOUT = 900  # seconds, for a chart's hooks and for a release that another waits for
RELEASE_CONTENT = ["chart", "version", "repositoryOpts", "values", "valueYamlFiles", "description"]
ANNOTATIONS = {
    # The stack file wins over an edit by hand, which would otherwise fail the next update of that field.
    "pulumi.com/patchForce": "true",
    # These objects own nothing, so a deletion need not wait for the garbage collector.
    "pulumi.com/deletionPropagationPolicy": "background",
}


class Installer:
    def __init__(
        self,
        prefix: str,
        kubeconfig: Output[str],
        cluster_id: Output[str],
        privileged: set[str],
        after: Sequence[Resource],
        opts: ResourceOptions,
    ) -> None:
        self._prefix, self._kubeconfig, self._privileged = prefix, kubeconfig, privileged
        self._namespaces: dict[str, Resource] = {}
        provider = kubernetes.Provider(
            prefix,
            kubeconfig=kubeconfig,
            # Otherwise a new endpoint replaces the provider, and every add-on with it.
            cluster_identifier=cluster_id,
            # Otherwise a renewed certificate deletes its Secret first.
            enable_secret_mutable=True,
            enable_config_map_mutable=True,
            # A kept namespace, Volcano's default queue and what a killed run made are all there already.
            upsert_existing_objects=True,
            # The provider probes the API once, when it is declared.
            opts=opts.merge(ResourceOptions(depends_on=list(after))),
        )
        self._opts = opts.merge(ResourceOptions(provider=provider))

    def namespace(self, name: str, after: Sequence[Resource]) -> list[Resource]:
        """What a resource in this namespace has to come after."""
        if name in SYSTEM_NAMESPACES:
            return list(after)
        if name not in self._namespaces:
            metadata: Values = {"name": name}
            if name in self._privileged:
                metadata["labels"] = {
                    f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "warn")
                }
            # Deleting a namespace deletes every volume claim in it, whoever made it.
            kept = ResourceOptions(retain_on_delete=True)
            manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
            self._namespaces[name] = self.apply(manifest, after, kept)
        return [*after, self._namespaces[name]]

    def apply(self, manifest: Values, after: Sequence[Resource], opts: ResourceOptions | None = None) -> Resource:
        """One object. The SDK's classes would send the same, after a second spent importing them."""
        version = manifest["apiVersion"]
        token = f"kubernetes:{version if '/' in version else f'core/{version}'}:{manifest['kind']}"
        annotated = merge(manifest, {"metadata": {"annotations": ANNOTATIONS}})
        own = ResourceOptions(depends_on=list(after), delete_before_replace=True)
        name = f"{self._prefix}-{manifest['metadata']['name']}"
        return pulumi.CustomResource(token, name, annotated, self._opts.merge(own).merge(opts or ResourceOptions()))

    def tls_secret(
        self, name: str, namespace: str, data: dict[str, Output[str]], after: Sequence[Resource]
    ) -> Resource:
        manifest = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace},
            "type": "kubernetes.io/tls",
            "stringData": Output.secret(data),
        }
        return self.apply(manifest, after, ResourceOptions(additional_secret_outputs=["data", "stringData"]))

    def once_accepted(self, plural: str, manifest: Values, needs: str, timeout: int) -> ResourceOptions:
        """Options for an object whose CRD or webhook comes from a pod that may still be starting."""
        hook = self._hook(
            f"{plural}-{manifest['metadata']['name']}",
            lambda api, _: preconditions.wait_until_accepted(api, plural, manifest, needs, timeout),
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
        awaited: bool = False,
        chart_hooks: bool = True,
    ) -> Resource:
        def recover(api: preconditions.Api, args: ResourceHookArgs) -> None:
            preconditions.forget_unfinished(api, name, chart.namespace, creating=not args.old_inputs)
            preconditions.wait_until_uninstalled(api, name, HELM_TIMEOUT)

        # The SDK strips nulls from `values`, but not from a file.
        removed = nulls(chart.values)
        own = ResourceOptions(
            depends_on=list(after),
            # A move to another namespace would otherwise clash on the chart's cluster-wide objects.
            delete_before_replace=True,
            ignore_changes=[*RELEASE_CONTENT, "skipAwait"] if chart.install_only else None,
            hooks=self._hook(f"release-{name}", recover),
        )
        return Release(
            f"{self._prefix}-{name}",
            name=name,
            namespace=chart.namespace,
            chart=source.chart,
            version=source.version,
            repository_opts=RepositoryOptsArgs(repo=source.repo) if source.repo else None,
            description=preconditions.MARK + (f" from a local chart, {source.digest}" if source.digest else ""),
            values=values,
            value_yaml_files=[pulumi.StringAsset(json.dumps(removed))] if removed else None,
            allow_null_values=True,  # otherwise an empty list is dropped, and the chart's default comes back
            reset_values=True,  # otherwise Helm keeps the old values when the last one is removed
            # The provider reads the first at install and the second at upgrade. Both mean --no-hooks.
            disable_webhooks=not chart_hooks,
            disable_crd_hooks=not chart_hooks,
            skip_await=not awaited,
            timeout=HELM_TIMEOUT,
            max_history=10,
            opts=self._opts.merge(own),
        )

    def _hook(self, name: str, act: Callable[[preconditions.Api, ResourceHookArgs], None]) -> ResourceHookBinding:
        async def run(args: ResourceHookArgs) -> None:
            api = preconditions.Api(await self._kubeconfig.future() or "")
            await in_thread(act, api, args)

        hook = ResourceHook(f"{self._prefix}-{name}", run)
        return ResourceHookBinding(before_create=[hook], before_update=[hook])
