# Tunes two nodes of 8 GPUs, with Kubeflow's MPI Operator. docs/recipes.md explains it.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: nccltune
spec:
  slotsPerWorker: 8
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: your-training-image
              command: [/shared/nccltune/bin/nccltune, tune, --launcher, mpirun, --shapes, 2x8, --dir, /shared/tuning]
              env: # add the job's NCCL_ and FI_ variables here: tune passes them to every rank
                - {name: OMPI_ALLOW_RUN_AS_ROOT, value: "1"}
                - {name: OMPI_ALLOW_RUN_AS_ROOT_CONFIRM, value: "1"}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - {name: shared, persistentVolumeClaim: {claimName: shared}}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: your-training-image
              resources:
                limits:
                  nvidia.com/gpu: 8 # and the network devices that the job asks for
              volumeMounts:
                - {name: shared, mountPath: /shared}
                - {name: memory, mountPath: /dev/shm}
          volumes:
            - {name: shared, persistentVolumeClaim: {claimName: shared}}
            - {name: memory, emptyDir: {medium: Memory}}
