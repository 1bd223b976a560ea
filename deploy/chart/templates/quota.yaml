# GKE admits pods of these priorities only in a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodeward
spec:
  hard: {pods: "100000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
