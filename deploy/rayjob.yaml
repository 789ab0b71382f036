# Set the image and the bucket. The secret `mcmc` holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mcmc
spec:
  entrypoint: >-
    sh -c 'if mcmc status $RUN; then exec mcmc resume $RUN;
    else exec mcmc run example:eight_schools --chains 8 --out $RUN; fi'
  runtimeEnvYAML: |
    env_vars:
      RUN: s3://my-bucket/runs/eight-schools
  backoffLimit: 3 # each retry resumes
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head only coordinates
      template:
        spec:
          containers:
            - &container
              name: ray
              image: registry.example.com/mcmc-runner:latest
              envFrom:
                - secretRef:
                    name: mcmc
              resources:
                limits:
                  cpu: "4"
                  memory: 8Gi
    workerGroupSpecs:
      - groupName: chains
        replicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - *container
