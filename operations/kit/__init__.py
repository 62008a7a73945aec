"""What the `kubewright` command does for an operator, outside `pulumi up`."""
