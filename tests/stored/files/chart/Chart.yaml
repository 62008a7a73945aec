apiVersion: v2
name: chart
description: Stands in for every chart. The records hold its digest, so never edit it.
version: 0.1.0
