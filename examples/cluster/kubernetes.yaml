# kubectl create secret generic tutti --from-literal=token="$(openssl rand -hex 32)"
# kubectl apply -f examples/cluster/kubernetes.yaml
#
# To see a pod replaced while the others live on, delete one, even pod 0:
#   kubectl delete pod -l job-name=train,batch.kubernetes.io/job-completion-index=0
# The Job starts another with the same index. It joins the survivors, gets their last commit, and the training goes on.
#
# A headless Service gives pod N the name train-N.train.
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
  # Indexed mode sets JOB_COMPLETION_INDEX, which is the rank at the start.
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 6 # how many failed pods are replaced
  # By default a Job starts the new pod while the old one is still ending. This needs Kubernetes 1.29.
  podReplacementPolicy: Failed
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: rank
          image: your-image # Node, and a built checkout as the working directory
          # Node is process 1 here, so it ends on SIGTERM only if the program handles that, as this one does.
          command: [node, examples/dist/heal.js, --no-kills]
          env:
            - name: TUTTI_WORLD_SIZE
              value: '3'
            # The job starts at the first address. A replacement tries each, so it finds the job when pod 0 is the one that was lost.
            - name: TUTTI_RENDEZVOUS
              value: train-0.train:29500,train-1.train:29500,train-2.train:29500
            # The pods of another Job then never join this one, whatever their addresses.
            - name: TUTTI_JOB_ID
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']" }
            - name: TUTTI_JOIN_TIMEOUT_MS
              value: '600000' # pods may wait for a node or an image
            - name: TUTTI_TOKEN
              valueFrom:
                secretKeyRef: { name: tutti, key: token }
