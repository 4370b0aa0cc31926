# kubectl create secret generic writegate --from-literal=store=postgres://… --from-literal=admin-token=…
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
configMapGenerator:
  - name: writegate
    files:
      - writegate.yaml
images:
  # Build the Dockerfile, push the image, and name it here.
  - name: writegate
    newTag: latest
