apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [collector.yaml, worker.yaml]
images:
  - {name: tracegrade, newName: tracegrade, newTag: latest} # where you pushed the image
