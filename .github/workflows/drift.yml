# Fails when the cluster is unhealthy, or differs from the stack file. It changes nothing.
name: Cluster drift
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  drift:
    if: ${{ vars.KUBEWRIGHT_STACK != '' }}
    runs-on: ${{ vars.KUBEWRIGHT_RUNNER || 'self-hosted' }} # it must reach the hypervisor and the nodes
    env:
      STACK: ${{ vars.KUBEWRIGHT_STACK }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      PROXMOX_VE_API_TOKEN: ${{ secrets.PROXMOX_VE_API_TOKEN }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Kubewright
        run: | # afresh: in a Python that the runner keeps, pip would leave the first version in place
          venv="$RUNNER_TEMP/venv"
          python3 -m venv "$venv"
          "$venv/bin/pip" install --quiet --requirement requirements.txt
          [[ -x $venv/bin/kubewright ]] || "$venv/bin/pip" install --quiet .
          echo "$venv/bin" >>"$GITHUB_PATH"
      - name: Compare
        run: |
          kubewright setup --stack "$STACK"
          eval "$(kubewright setup --env)"
          failed=0
          {
            kubewright status --stack "$STACK" --strict || failed=1
            pulumi preview --stack "$STACK" --refresh --expect-no-changes --non-interactive || failed=1
          } >"$RUNNER_TEMP/report.txt" 2>&1
          cat "$RUNNER_TEMP/report.txt"
          sed 's/^/    /' "$RUNNER_TEMP/report.txt" >>"$GITHUB_STEP_SUMMARY"
          exit "$failed"
