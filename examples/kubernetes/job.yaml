# A job that uses its node's daemon. It needs neither the cluster's key nor rights to the bucket.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completions: 4
  parallelism: 4
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsUser: 1000, runAsNonRoot: true} # the daemon knows users by uid
      containers:
        - name: train
          image: registry.example.org/trainer:1
          command: [kerncache, run, --summary, --, python, train.py]
          env:
            - {name: KERNCACHE_SOCKET, value: /run/kerncache/socket}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            # The folder, since a restarted daemon makes a new socket.
            - {name: socket, mountPath: /run/kerncache, readOnly: true}
      volumes:
        - name: socket
          hostPath: {path: /run/kerncache, type: DirectoryOrCreate}
