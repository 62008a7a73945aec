# Validates the stacks that a pull request touches, and says what merging it would do to each node.
name: Cluster changes
on:
  pull_request: # on any path, because a stack may name any file
permissions:
  contents: read
concurrency:
  group: cluster-changes-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  consequences: # needs no secret, so it also runs for forks
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    outputs:
      touched: ${{ steps.compare.outputs.touched }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # HEAD is the merge, and its first parent the base
          persist-credentials: false
      - name: Install Kubewright
        run: | # afresh: in a Python that the runner keeps, pip would leave the first version in place
          venv="$RUNNER_TEMP/venv"
          python3 -m venv "$venv"
          "$venv/bin/pip" install --quiet --requirement requirements.txt
          [[ -x $venv/bin/kubewright ]] || "$venv/bin/pip" install --quiet .
          echo "$venv/bin" >>"$GITHUB_PATH"
      - name: Validate and compare
        id: compare
        run: |
          shopt -s nullglob
          failed=0
          git worktree add --quiet --detach "$RUNNER_TEMP/base" HEAD^
          base="$RUNNER_TEMP/base/$(git rev-parse --show-prefix)"
          for file in Pulumi.*.yaml; do
            kubewright files "./$file" >"$RUNNER_TEMP/named"
            mapfile -t named <"$RUNNER_TEMP/named"
            git --literal-pathspecs diff --quiet HEAD^ -- "${named[@]}" && continue
            echo "touched=true" >>"$GITHUB_OUTPUT"
            [[ $file =~ ^[A-Za-z0-9_.-]+$ ]] || { failed=1; echo "A stack file has a name that Pulumi refuses."; continue; }
            printf "### \`%s\`\n\n" "$file"
            from=()
            if [[ -e $base$file ]]; then from=(--from "$base$file"); fi
            if grep -qs patches "$file" Pulumi.yaml; then # talosctl checks them
              stack=${file#Pulumi.}
              kubewright setup --stack "${stack%.yaml}" --checks >&2 || failed=1
              eval "$(kubewright setup --env)"
            fi
            # Warnings and problems are indented, which makes them a code block.
            kubewright plan "$file" "${from[@]}" --markdown 2>"$RUNNER_TEMP/said" || failed=1
            printf '\n%s\n\n' "$(tr '\r' '\n' <"$RUNNER_TEMP/said" | sed 's/^/    /')"
          done >"$RUNNER_TEMP/report.md"
          cat "$RUNNER_TEMP/report.md" >>"$GITHUB_STEP_SUMMARY"
          exit "$failed"
      - name: Comment # a fork's token cannot; its report is in the job's summary
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          if [[ -s $RUNNER_TEMP/report.md ]]; then
            gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/report.md"
          fi

  preview: # against the stack's real state
    needs: consequences
    if: ${{ needs.consequences.outputs.touched && vars.KUBEWRIGHT_STACK != '' && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ${{ vars.KUBEWRIGHT_RUNNER || 'ubuntu-latest' }}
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
      - name: Preview
        run: |
          kubewright setup --stack "$STACK"
          eval "$(kubewright setup --env)"
          kubewright plan "Pulumi.$STACK.yaml" --stack "$STACK" --markdown >>"$GITHUB_STEP_SUMMARY"
          pulumi preview --stack "$STACK" --non-interactive
