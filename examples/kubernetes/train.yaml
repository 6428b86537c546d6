# Trains under the rules that tune.yaml wrote, with Kubeflow Trainer. docs/recipes.md explains it.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: train
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    image: your-training-image
    numNodes: 2
    resourcesPerNode:
      limits:
        nvidia.com/gpu: 8 # and the network devices
    # The operator tells torchrun of the nodes through variables.
    command: [/shared/nccltune/bin/nccltune, run, --config, /shared/tuning/rules.toml, --, torchrun, train.py]
  runtimePatches:
    - manager: example.com/nccltune
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      spec:
                        containers:
                          - name: node
                            volumeMounts:
                              - {name: shared, mountPath: /shared}
                              - {name: memory, mountPath: /dev/shm}
                        volumes:
                          - {name: shared, persistentVolumeClaim: {claimName: shared}}
                          - {name: memory, emptyDir: {medium: Memory}}
