apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /run/dev/kubeconfig, qps: 100, burst: 200}
mode: iptables
clusterCIDR: "${POD_CIDRS}"
oomScoreAdj: 0
# Zero leaves the machine's connection tracking settings alone.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
