# Required: an image that you built from deploy/Dockerfile, with its tag. Sandboxes take their hand from it too.
image: ""
# Names of secrets in the release's namespace, for pulling it.
pullSecrets: []

# A secret in the release's namespace, whose keys become the nodes' variables. It must
# have WAKEFUL_DATABASE, WAKEFUL_API_KEY and WAKEFUL_VAULT_KEY.
secret: wakeful

# How many nodes have each role.
nodes:
  all: 2
  api: 0
  brain: 0

# Recreate stops the old nodes first, which a version with a migration needs.
strategy: RollingUpdate

# The settings file; see docs/reference/configuration.md. Keep secrets out of it.
settings:
  log-format: json

sandboxes:
  # The chart makes it, and it must hold nothing else. The default is the nodes' name and -sandboxes.
  namespace: ""

metrics:
  # Serves /metrics on port 9420 of each node, with no key.
  enabled: false

# These are for the nodes' pods. Those for sandboxes are settings.
resources:
  requests: { cpu: 250m, memory: 512Mi }
  limits: { memory: 8Gi } # of which models' scripts can take 6
nodeSelector: {}
tolerations: []
serviceAccountAnnotations: {}
