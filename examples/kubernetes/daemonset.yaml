# A shared daemon on each node, with a bucket as the cluster tier. See docs/kubernetes.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kerncached
  namespace: kerncache
  annotations:
    # On EKS this gives the pod AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/kerncache
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kerncached
  namespace: kerncache
spec:
  selector:
    matchLabels: {app: kerncached}
  template:
    metadata:
      labels: {app: kerncached}
    spec:
      serviceAccountName: kerncached
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      terminationGracePeriodSeconds: 40 # server.drain_timeout is 30 s
      containers:
        - name: kerncached
          image: registry.example.org/trainer:1 # the jobs' own, so that it has their NVRTC
          command:
            - kerncached
            - --socket=/run/kerncache/socket
            - --dir=/var/cache/kerncache
            - --set=cluster.url=s3://example-builds/kerncache
            - --set=cluster.key_file=/etc/kerncache/cluster.key
          env:
            - {name: AWS_REGION, value: eu-west-1}
            - {name: KERNCACHE_SOCKET, value: /run/kerncache/socket} # for the probes
          # Unlike `kerncache stats`, it sends no request to the bucket.
          readinessProbe:
            exec: {command: [kerncache, ps]}
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [kerncache, ps]}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 8Gi}
          securityContext:
            runAsUser: 0 # which every job's client trusts, and which owns the two folders
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: socket, mountPath: /run/kerncache}
            - {name: store, mountPath: /var/cache/kerncache}
            - {name: key, mountPath: /etc/kerncache, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: socket
          hostPath: {path: /run/kerncache, type: DirectoryOrCreate}
        - name: store
          hostPath: {path: /var/cache/kerncache, type: DirectoryOrCreate}
        - name: key
          secret: {secretName: kerncache, defaultMode: 256} # 0400
        - name: tmp
          emptyDir: {}
