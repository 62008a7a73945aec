hubble:
  ui:
    enabled: true
ingressController:
  enabled: true
  default: true
  loadbalancerMode: shared # one address for every Ingress
