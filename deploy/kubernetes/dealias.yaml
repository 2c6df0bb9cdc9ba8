apiVersion: apps/v1
kind: Deployment
metadata:
  name: dealias
  labels: &labels
    app.kubernetes.io/name: dealias
spec:
  # There is no `replicas`, which each `kubectl apply` would take back from the autoscaler.
  selector:
    matchLabels: *labels
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      # A Service of this name would add DEALIAS_* variables to ours.
      enableServiceLinks: false
      # The drain delay, 30 s in the queue, 30 s on a worker, and time to send the answer.
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      volumes:
        - name: scratch
          emptyDir:
            sizeLimit: 40Gi
      containers:
        - name: dealias
          image: dealias:VERSION # Name the image that you pushed.
          ports:
            - name: http
              containerPort: 8080
          env:
            # The daemon serves on while the pod leaves the Service, so it needs no preStop hook.
            - name: DEALIAS_DRAIN_DELAY
              value: "10"
            - name: DEALIAS_LOG_FORMAT
              value: json
            # The CPU limit gives two workers beside the express worker: 512M + 3 * 512M, and 256M
            # of spare buffers, stay under the memory limit.
            - name: DEALIAS_MAX_REQUEST_MEMORY
              value: 512M
            - name: DEALIAS_MAX_TOTAL_MEMORY
              value: 512M
            # Under the size of the volume, with room for an archive of 16G and its result.
            - name: DEALIAS_MAX_SCRATCH
              value: 32G
          volumeMounts:
            - name: scratch
              mountPath: /tmp
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
              ephemeral-storage: 40Gi
            limits:
              cpu: "2"
              memory: 2560Mi
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # The port closes after the drain delay, and the kubelet no longer probes a pod by then.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: dealias
  labels: &labels
    app.kubernetes.io/name: dealias
spec:
  selector: *labels
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: dealias
  labels:
    app.kubernetes.io/name: dealias
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: dealias
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 80
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dealias
  labels: &labels
    app.kubernetes.io/name: dealias
spec:
  maxUnavailable: 1
  selector:
    matchLabels: *labels
