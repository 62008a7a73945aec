"""A stand-in for pulumi-libvirt 0.5.4 that drives a real libvirtd, with the faults of the provider that it wraps."""
