package consolidation

// workload is a Deployment whose pod has a partition, unless it says otherwise.
type workload struct {
	name string
	// pod is merged into the pod's template.
	pod      string
	replicas int32
	stateful bool
	// volume describes the PersistentVolume that it mounts.
	volume string
	// home is where it starts.
	home string
}

const (
	disk       = `csi: {driver: disk.example.com, volumeHandle: NAME}, `
	inZoneA    = `nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}}`
	cloudDisk  = disk + `accessModes: [ReadWriteOnce], ` + inZoneA
	byHost     = "kubernetes.io/hostname"
	byZone     = "topology.kubernetes.io/zone"
	metricPort = `spec: {containers: [{name: main, ports: [{containerPort: 8000}, {containerPort: 8002, hostPort: 8002}]}]}`
	hugePages  = `spec: {containers: [{name: main, resources: {limits: {hugepages-2Mi: 1Gi, memory: 1Gi}}}]}`
	noGPU      = `resourceClaims: null, containers: [{name: main, resources: {claims: null}}]`
	pinned     = `metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}`
)

func required(kind, app, key string) string {
	return `affinity: {` + kind + `: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: ` + key + `, labelSelector: {matchLabels: {app: ` + app + `}}}]}}`
}

func spreadWith(app string) string {
	return `spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: ` + byZone + `, whenUnsatisfiable: DoNotSchedule,
	  labelSelector: {matchExpressions: [{key: app, operator: In, values: [NAME, ` + app + `]}]}}]}`
}

// neighbours never move. Packing prefers the node crowded, so each plan tries it first.
var neighbours = []workload{
	{name: "noisy", home: "crowded", pod: pinned, volume: cloudDisk},
	{name: "exporter", home: "crowded", pod: pinned + ", " + metricPort},
	{name: "picky", home: "crowded", pod: pinned + `, spec: {` + required("podAntiAffinity", "unwanted", byHost) + `}`},
	{name: "cache", home: "near", pod: pinned},
	{name: "anchor", home: "far", pod: pinned},
	{name: "follower", home: "near", pod: `spec: {` + noGPU + `, ` + required("podAffinity", "leader", byZone) + `}`},
	{name: "agent", home: "needs-agent", pod: `spec: {` + noGPU + `}`},
	{name: "client", home: "has-client", pod: `spec: {` + noGPU + `, ` + required("podAffinity", "has-client", byHost) + `}`},
}

// movers all start on the node old, in zone a like crowded and near. Each is welcome everywhere, and must end on one of endsOn.
var movers = []struct {
	workload
	endsOn string
}{
	{workload{name: "vllm", volume: `nfs: {server: models.example.com, path: /}, accessModes: [ReadWriteMany]`, pod: `spec: {
	  resourceClaims: null, volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}],
	  containers: [{name: main, resources: {claims: null, requests: {cpu: 2, memory: 6G, ephemeral-storage: 50Mi}, limits: {nvidia.com/gpu: 1}}}]}`}, "crowded near far"},
	{workload{name: "triton", pod: metricPort}, "near far"},
	{workload{name: "kserve", pod: `metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: kserve-provision-location}}, spec: {
	  volumes: [{name: kserve-provision-location, emptyDir: {}}], initContainers: [{name: storage-initializer, image: init}],
	  containers: [{name: queue-proxy, image: proxy, resources: {requests: {cpu: 25m, ephemeral-storage: 512Mi}}}]}`}, "crowded near far"},
	{workload{name: "meshed", pod: `spec: {volumes: [{name: istio-envoy, emptyDir: {medium: Memory}}],
	  initContainers: [{name: istio-proxy, image: proxy, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]}`}, "crowded near far"},
	{workload{name: "notebook", stateful: true, volume: cloudDisk}, "near"},
	{workload{name: "ollama", volume: cloudDisk}, "near"},
	{workload{name: "sole-writer", volume: disk + `accessModes: [ReadWriteOncePod]`}, "near far"},
	{workload{name: "chart", replicas: 2, pod: `spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
	  {weight: 1, podAffinityTerm: {topologyKey: ` + byHost + `, labelSelector: {matchLabels: {app: NAME}}}}]}}}`}, "crowded near far"},
	{workload{name: "quiet", pod: `spec: {` + required("podAntiAffinity", "noisy", byHost) + `}`}, "near far"},
	{workload{name: "one-a-zone", pod: `spec: {` + required("podAntiAffinity", "NAME", byZone) + `}`}, "crowded near far"},
	{workload{name: "spread", pod: spreadWith("none"), replicas: 2}, "crowded near far"},
	{workload{name: "by-the-cache", pod: `spec: {` + required("podAffinity", "cache", byZone) + `}`}, "crowded near"},
	{workload{name: "leader"}, "crowded near"},
	{workload{name: "huge-pages", pod: hugePages}, "far"},
	{workload{name: "rdma", pod: `spec: {containers: [{name: main, resources: {limits: {rdma/hca_shared_devices_a: 1}}}]}`}, "far"},
}

// stayers each start on a node of their name, in zone c, and are then welcome on crowded.
var stayers = []struct {
	workload
	// why matches the reason and the message in the status, and unasked does so without a scheduler.
	why, unasked string
}{
	{workload{name: "host-path", pod: `spec: {volumes: [{name: cache, hostPath: {path: /var/cache/models}}]}`}, "LocalVolume", "LocalVolume"},
	{workload{name: "empty-dir", pod: `spec: {volumes: [{name: work, emptyDir: {}}]}`}, "LocalVolume", "LocalVolume"},
	{workload{name: "ephemeral", pod: `spec: {volumes: [{name: work, ephemeral: {volumeClaimTemplate: {spec: {
	  storageClassName: scratch, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}`}, "LocalVolume", "LocalVolume"},
	{workload{name: "nvme", volume: `local: {path: /mnt/nvme}, accessModes: [ReadWriteOnce],
	  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: ` + byHost + `, operator: In, values: [NAME]}]}]}}`}, "LocalVolume", "LocalVolume"},
	{workload{name: "two-on-a-disk", replicas: 2, volume: disk + `accessModes: [ReadWriteOnce]`}, "SharedVolume", "SharedVolume"},
	{workload{name: "big-pages", pod: hugePages}, short + "hugepages-2Mi", short + "hugepages-2Mi"},
	{workload{name: "big-scratch", pod: `spec: {containers: [{name: main, resources: {requests: {ephemeral-storage: 500Gi}}}]}`},
		short + "ephemeral-storage", short + "ephemeral-storage"},
	{workload{name: "port-taken", pod: metricPort}, refused + "didn't have free ports", "Unchecked"},
	{workload{name: "one-disk-more", volume: disk + `accessModes: [ReadWriteOnce]`}, refused + "exceed max volume count", "Unchecked"},
	{workload{name: "other-zone", volume: `nfs: {server: c.example.com, path: /}, accessModes: [ReadWriteMany],
	  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: ` + byZone + `, operator: In, values: [c]}]}]}}`},
		refused + "didn't match PersistentVolume's node affinity", "Unchecked"},
	{workload{name: "shy", pod: `spec: {` + required("podAntiAffinity", "exporter", byHost) + `}`}, refused + "didn't match pod anti-affinity rules", "Unchecked"},
	{workload{name: "unwanted"}, refused + "didn't satisfy existing pods anti-affinity rules", "Unchecked"},
	{workload{name: "skewed", pod: spreadWith("cache, exporter")}, refused + "didn't match pod topology spread constraints", "Unchecked"},
	{workload{name: "needs-agent", pod: `spec: {` + required("podAffinity", "agent", byHost) + `}`}, refused + "didn't match pod affinity rules", "Unchecked"},
	{workload{name: "has-client"}, refused + "would part it from default/client-", "Unchecked"},
}

const (
	short   = "NoOtherResource .* too little free of "
	refused = `SchedulerRefuses .*1 node\(s\) `
)
