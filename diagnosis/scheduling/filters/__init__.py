"""kube-scheduler's filters, one module each. `run` holds their order.

A filter's `prepare(pod, snapshot)` does the work for the pod once. It returns a cheap test of one
node, or None when the rule does not concern the pod.
"""
