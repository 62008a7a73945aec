# Takes a backup each night, reads it back, and only then deletes the oldest.
name: Cluster backup
on:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: cluster-backup

jobs:
  backup:
    if: ${{ vars.KUBEWRIGHT_STACK != '' && vars.KUBEWRIGHT_BACKUPS != '' }}
    runs-on: ${{ vars.KUBEWRIGHT_RUNNER || 'self-hosted' }} # it must reach the control planes
    env:
      STACK: ${{ vars.KUBEWRIGHT_STACK }}
      KUBEWRIGHT_BACKUPS: ${{ vars.KUBEWRIGHT_BACKUPS }} # s3://BUCKET/FOLDER/
      KUBEWRIGHT_KEEP: ${{ vars.KUBEWRIGHT_KEEP || '14' }}
      KUBEWRIGHT_BACKUP_PASSPHRASE: ${{ secrets.KUBEWRIGHT_BACKUP_PASSPHRASE }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
      AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
      AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      AWS_DEFAULT_REGION: ${{ vars.AWS_DEFAULT_REGION || 'us-east-1' }}
      AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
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
      - name: Back up
        run: |
          kubewright setup --stack "$STACK"
          eval "$(kubewright setup --env)"
          kubewright backup --stack "$STACK" --keep "$KUBEWRIGHT_KEEP" -- "$KUBEWRIGHT_BACKUPS"
