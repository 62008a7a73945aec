machine:
  kernel:
    modules: [{name: nvidia}, {name: nvidia_uvm}, {name: nvidia_drm}, {name: nvidia_modeset}]
  sysctls:
    net.core.bpf_jit_harden: "1"
