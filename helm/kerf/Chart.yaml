apiVersion: v2
name: kerf
description: A DRA driver that cuts NVIDIA GPUs to fit
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.34.0-0"
keywords: [dra, gpu, mig, nvidia]
annotations:
  artifacthub.io/license: Apache-2.0
