# shellcheck shell=bash
# shellcheck disable=SC2154 # .ci/run sets tools and scratch
#
# A small trained model on llama.cpp's server, for .ci/run. It needs micromamba,
# and 6 GB of disk the first time.

readonly trained_repository=HuggingFaceTB/SmolLM2-1.7B-Instruct
readonly trained_weights=$tools/smollm2-1.7b-q8_0.gguf
readonly llama_server=$tools/llama.cpp/bin/llama-server

install_llama() {
  [[ ! -x $llama_server ]] || return 0
  command -v micromamba >/dev/null || fail "The trained model needs llama.cpp. Install micromamba, or put llama-server at $llama_server."
  rm -rf "$tools/llama.cpp"
  micromamba create --yes --quiet --prefix "$tools/llama.cpp" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'
}

install_weights() {
  [[ ! -f $trained_weights ]] || return 0
  local venv=$scratch/convert source=$scratch/weights
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement .ci/trained/requirements.txt
  "$venv/bin/hf" download --quiet --local-dir "$source" "$trained_repository" \
    config.json tokenizer.json tokenizer_config.json model.safetensors >/dev/null
  "$venv/bin/python" .ci/trained/convert.py "$source" "$trained_weights.part"
  mv "$trained_weights.part" "$trained_weights"
  rm -rf "$source"
}

llama_pid=
llama_url=
start_llama() {
  local port tries=0
  port=$(free_port)
  llama_url=http://127.0.0.1:$port
  # One slot keeps the tools' descriptions cached from job to job, and the limit on a reply ends one that goes round in circles.
  # Without AVX, attention is several times faster on 32-bit floats.
  env -i "$llama_server" --model "$trained_weights" --alias smollm2 --host 127.0.0.1 --port "$port" --offline --no-ui \
    --jinja --chat-template-file .ci/trained/smollm2.jinja --ctx-size 8192 --parallel 1 --n-predict 256 --temp 0 \
    --flash-attn off --cache-type-k f32 --cache-type-v f32 --threads "${TRAINED_THREADS:-$(nproc)}" --poll 0 >"$scratch/llama.log" 2>&1 &
  llama_pid=$!
  until curl --silent --fail --noproxy '*' --output /dev/null "$llama_url/health"; do
    if ((++tries == 600)) || ! kill -0 "$llama_pid"; then
      fail "llama.cpp did not start:"$'\n'"$(tail "$scratch/llama.log")"
    fi
    sleep 0.2
  done
}

stop_trained() {
  [[ -n $llama_pid ]] || return 0
  kill "$llama_pid" || true
  wait "$llama_pid" || true
  llama_pid=
}

trained_wakeful() {
  timeout 5m env -i PATH="$PATH" HOME="$scratch/trained" WAKEFUL_OPENAI_BASE_URL="$llama_url/v1" "$scratch/wakeful" "$@"
}

# What the model gets right is only reported. These must hold however weak it is.
check_trained_tasks() {
  local logs=$scratch/tasks
  go run ./bench/tasks --wakeful "$scratch/wakeful" --model openai/smollm2 --env WAKEFUL_OPENAI_BASE_URL="$llama_url/v1" \
    --steps 6 --logs "$logs"
  python3 .ci/trained/check.py tasks "$logs"/*.jsonl
}

# A message that nearly fills a small window, and a question that fills it. A turn may end badly
# because the model goes round in circles, so the events are judged and not the exit status.
check_trained_compaction() {
  trained_wakeful apply -f - >/dev/null <<END
type: agent
name: narrow
model: openai/smollm2
system: Answer in one short sentence.
metadata: {wakeful.context_window: "1000"}
END
  local parcels question
  parcels=$(seq --format 'Parcel %g has left the depot and is on its way to the harbour.' 33)
  question="The harbour master has rung to say that a storm is coming in from the west, and that nothing may sail before Friday.
She wants to move the vessel to the sheltered quay behind the fish market, and has a tug ready for six in the morning.
For the papers that go with the move she needs one more fact from us. What is the ship called?"
  trained_wakeful run --agent narrow "The ship is called Petrel. $parcels" </dev/null || true
  trained_wakeful sessions send last --wait "$question" </dev/null || true
  trained_wakeful sessions logs last --json >"$scratch/compaction.jsonl"
  python3 .ci/trained/check.py compaction "$scratch/compaction.jsonl"
}

step_trained() {
  install_llama
  install_weights
  go build -o "$scratch/wakeful" ./cmd/wakeful
  start_llama
  check_trained_tasks
  check_trained_compaction
  stop_trained
}
