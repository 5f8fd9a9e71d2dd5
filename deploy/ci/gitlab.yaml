# Add this job to .gitlab-ci.yml. KUBECONFIG is a CI variable of the type File, with read-only rights.
# WHYPENDING_REPOSITORY is the address of your copy of whypending.
will-the-pods-get-nodes:
  image: python:3.12
  # An earlier job renders the chart to shop.yaml, and keeps that as an artifact.
  needs: [render]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - pip install --quiet "git+$WHYPENDING_REPOSITORY"
    - whypending check shop.yaml -n shop
  # The outcome cannot be known, as when an autoscaler must first add a node.
  allow_failure:
    exit_codes: 5
