apiVersion: v2
name: small
description: Stands in for any chart. It takes any values and shows them in a ConfigMap.
version: 0.1.0
