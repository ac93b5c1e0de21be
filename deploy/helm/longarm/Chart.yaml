apiVersion: v2
name: longarm
description: One always-on agent that works on your own machines
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
