# kubectl create secret generic tutti --from-literal=token="$(openssl rand -hex 32)"
# kubectl apply -f examples/cluster/kubernetes.yaml
#
# A headless Service gives pod 0 the name train-0.train, where the ranks meet.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  # Indexed mode sets JOB_COMPLETION_INDEX, which is the rank.
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: rank
          image: your-image # Node, and a built checkout as the working directory
          command: [node, examples/dist/mnist/train.js]
          env:
            - name: TUTTI_WORLD_SIZE
              value: '4'
            - name: TUTTI_RENDEZVOUS
              value: tcp://train-0.train:29500
            - name: TUTTI_JOIN_TIMEOUT_MS
              value: '600000' # pods may wait for a node or an image
            - name: TUTTI_TOKEN
              valueFrom:
                secretKeyRef: { name: tutti, key: token }
