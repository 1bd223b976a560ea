# Tests a node with DCGM before it returns, where the hosts have none, as under the GPU Operator:
#
#   kubectl create namespace nodeward-tests
#   helm upgrade nodeward deploy/chart -n nodeward --reuse-values --set-file controller.testJob=deploy/examples/test-job.yaml
#
# nodeward names it, puts it on the node, and writes the node's number of GPUs in place of `all`.
apiVersion: batch/v1
kind: Job
metadata:
  namespace: nodeward-tests
spec:
  template:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: test
          image: REGISTRY/dcgm:4  # or one with NCCL's tests, or a burn-in
          command:
            - sh
            - -c
            - |
              nvidia-smi --persistence-mode=1  # or DCGM fails the node for it
              dcgmi diag -r "$NODEWARD_TEST_LEVEL" >/tmp/result; status=$?; cat /tmp/result
              case $status in
                0) grep -Eiq 'memory +\| +Pass' /tmp/result || exit 77 ;;  # skipped
                205 | 226) exit 1 ;;  # failed
                *) exit 125 ;;  # broke
              esac
          securityContext:
            capabilities: {add: [SYS_ADMIN]}
          resources:
            limits: {nvidia.com/gpu: all}
