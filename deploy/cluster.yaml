# For `ray up`. Set the image, the region and the account in the workers' role.
# Ray's token must be in ~/.ray/auth_token first: `ray get-auth-token --generate` makes one.
cluster_name: mcmc
max_workers: 4

provider:
  type: aws
  region: us-east-1

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/mcmc-runner:latest
  container_name: mcmc
  run_options: ["--env RAY_AUTH_MODE=token"]

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

cluster_synced_files: []

# The image has all that is needed. Ray's own commands would install packages over it.
setup_commands: []
head_setup_commands: []

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # the head only coordinates
    node_config:
      InstanceType: m6i.xlarge
  chains:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: c6i.2xlarge
      # Ray makes this role for the head, with access to S3. Workers get none unless it is named.
      IamInstanceProfile:
        Arn: arn:aws:iam::000000000000:instance-profile/ray-autoscaler-v1
      InstanceMarketOptions:
        MarketType: spot # a lost node costs one checkpoint's work
