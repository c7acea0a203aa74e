# Three masters and three replicas. Set the image to where you have pushed it, then:
#   kubectl create secret generic shoal --from-literal=password=...
#   kubectl apply -f scripts/deploy/kubernetes.yaml
# Cluster clients connect to shoal:6379, and all others to shoal-proxy:6379.
apiVersion: v1
kind: Service
metadata:
  name: shoal
spec:
  clusterIP: None
  # Pods must find each other before any of them can be ready.
  publishNotReadyAddresses: true
  selector: {app: shoal}
  ports:
    - {name: resp, port: 6379}
    - {name: http, port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: shoal-proxy
spec:
  # With type: LoadBalancer, this one address also serves clients outside Kubernetes.
  selector: {app: shoal}
  ports:
    - {name: resp, port: 6379, targetPort: proxy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shoal
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: shoal}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shoal
spec:
  serviceName: shoal
  replicas: 6
  podManagementPolicy: Parallel # no pod is ready until it has met the others, also after an outage
  selector:
    matchLabels: {app: shoal}
  template:
    metadata:
      labels: {app: shoal}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 330 # the wait of preStop, and 30 s for a handover
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: shoal}
      containers:
        - name: shoal
          image: shoal
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --bind=$(POD_IP) 127.0.0.1 # kubectl port-forward comes in by loopback
            - --dir=/data
            - --zone=$(NODE_NAME)
            - --join=shoal-0.shoal,shoal-1.shoal,shoal-2.shoal
            - --cluster-masters=3
            - --cluster-replicas=1
            - --http-port=8080
            - --proxy-port=6380
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: SHOAL_REQUIREPASS
              valueFrom: {secretKeyRef: {name: shoal, key: password}}
            # To change the password, move it to this key, put the new one in its place, and restart the pods.
            - name: SHOAL_MASTERAUTH_PREVIOUS
              valueFrom: {secretKeyRef: {name: shoal, key: previous, optional: true}}
          ports:
            - {name: resp, containerPort: 6379}
            - {name: proxy, containerPort: 6380}
            - {name: peers, containerPort: 16379}
            - {name: probes, containerPort: 16379, protocol: UDP}
            - {name: http, containerPort: 8080}
          startupProbe: # a node with appendonly loads its data first
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe: # of this pod alone, so that one which is down leaves the others in service
            httpGet: {path: /readyz/node, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # A rollout of Parallel pods deletes the first whatever state the others are in.
            # So each pod serves on until the cluster can spare a node, for five minutes at most.
            preStop:
              httpGet: {path: "/readyz?wait=300", port: http}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi} # maxmemory follows it
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
  # The node's id and votes live here, also without appendonly.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
