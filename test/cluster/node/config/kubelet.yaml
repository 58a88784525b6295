apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/dev/containerd.sock
authentication:
  webhook: {enabled: false}
  x509: {clientCAFile: /run/dev/pki/ca.crt}
authorization: {mode: AlwaysAllow}
clusterDNS: ["${CLUSTER_DNS}"]
clusterDomain: cluster.local
resolvConf: ""
maxPods: 250
podLogsDir: /run/dev/log/pods
volumePluginDir: /var/lib/volume-plugins

# The machine is not the kubelet's to manage.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%"}
# There is no registry to pull a collected image from again.
imageGCHighThresholdPercent: 100
