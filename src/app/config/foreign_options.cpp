// The flags of llama.cpp, ik_llama.cpp, LocalAI and KTransformers that Tandem does not apply.

#include "app/config/option_groups.h"

namespace tandem::config {
namespace {

constexpr Option unneeded(std::string_view names, FlagValue value, Commands commands, std::string_view reason) {
  return {.names = names, .value = value, .commands = commands, .help = reason, .support = SupportLevel::Unneeded};
}

constexpr Option refused(std::string_view names, FlagValue value, Commands commands, std::string_view reason,
                         std::string_view harmless_values = "") {
  return {names, value, commands, reason, nullptr, 0, SupportLevel::Refused, harmless_values};
}

constexpr Option kUnneededOptions[] = {
    unneeded("-fa --flash-attn --flash-attention", kOptionalBoolean, kComputing, "attention is always streamed"),
    unneeded("-no-fa --no-flash-attn", kSwitch, kComputing, "attention is always streamed"),
    unneeded("-kvu --kv-unified -no-kvu --no-kv-unified", kSwitch, kGenerating, "all requests share one pool"),
    unneeded("-cb --cont-batching -nocb --no-cont-batching", kSwitch, kGenerating, "batching is always continuous"),
    unneeded("--cache-reuse", "N", kServe, "prefixes are always reused, and nothing is shifted"),
    unneeded("--cache-idle-slots --no-cache-idle-slots", kSwitch, kServe, "finished prompts stay in the cache"),
    unneeded("-sps --slot-prompt-similarity", "P", kServe, "every request reuses the longest cached prefix"),
    unneeded("--slot-save-path", kFolder, kServe, "slots are not saved by hand; --cache-dir keeps prompts on disk"),
    unneeded("-cpent --checkpoint-every-n-tokens -cms --checkpoint-min-step", "N", kServe,
             "checkpoints are taken where prompts fork"),
    unneeded("-dt --defrag-thold", "F", kGenerating, "pages need no defragmenting"),
    unneeded("--swa-full", kSwitch, kGenerating, "no supported model has a sliding window"),
    unneeded("-fitc --fit-ctx", "N", kComputing, "fitting keeps at least 4,096 tokens; -c asks for a certain size"),
    unneeded("-tb --threads-batch -td --threads-draft -tbd --threads-batch-draft", "N", kComputing,
             "the threads of -t do all the computing"),
    unneeded("--threads-http", "N", kServe, "each connection gets a thread"),
    unneeded("--poll --poll-batch", "N", kComputing, "threads spin for 2 ms, and then sleep"),
    unneeded("-C --cpu-mask -Cr --cpu-range --cpu-strict", "CPUS", kComputing,
             "threads keep to the processors that taskset or numactl allows"),
    unneeded("--warmup --no-warmup", kSwitch, kGenerating | kPerplexity, "loading leaves nothing to warm up"),
    unneeded("--repack -nr --no-repack -rtr --run-time-repack", kSwitch, kComputing, "weights are always repacked"),
    unneeded("--no-host -dio --direct-io -ndio --no-direct-io", kSwitch, kComputing, "weights are read piece by piece"),
    unneeded("--check-tensors", kSwitch, kComputing,
             "shapes are always checked, and a NaN fails the request that meets it"),
    unneeded("--perf --no-perf", kSwitch, kGenerating, "timings are always kept"),
    unneeded("-bs --backend-sampling", kSwitch, kGenerating, "the CPU samples"),
    unneeded("--log-prefix --no-log-prefix --log-timestamps --no-log-timestamps", kSwitch,
             kEveryCommand | kWholeProcess, "each line has its level, and no time"),
    unneeded("-e --escape --no-escape", kSwitch, kServe, "prompts come from requests"),
    unneeded("--props", kSwitch, kServe, "GET /props is always served, and POST /props never"),
    unneeded("--jinja --no-jinja --use-jinja", kSwitch, kGenerating, "the model's template is always used"),
    unneeded("--no-mmproj --no-mmproj-auto --mmproj-auto --mmproj-offload --no-mmproj-offload", kSwitch, kGenerating,
             "no vision projector is ever loaded"),
    unneeded("--models-autoload --no-models-autoload", kSwitch, kListening, "a model always loads on first use"),
    unneeded("--xtc-threshold --mirostat-lr --mirostat-ent --dynatemp-exp", "F", kGenerating,
             "it tunes a sampler that is off"),
    unneeded("-cd --ctx-size-draft", "N", kGenerating, "a draft model has the model's context"),
    unneeded("-devd --device-draft -otd --override-tensor-draft", "WHERE", kGenerating,
             "-ngld places a draft model, on the first GPU"),
    unneeded("--draft-p-split --spec-draft-p-split --spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits "
             "--spec-ngram-mod-n-match --spec-ngram-mod-n-min --spec-ngram-mod-n-max",
             "N", kGenerating, "the controller chooses such sizes"),

    unneeded("-fmoe --fused-moe -no-fmoe --no-fused-moe -mqkv --merge-qkv -muge --merge-up-gate-experts", kSwitch,
             kComputing, "products with one input are always fused"),
    unneeded("-gr --graph-reuse -no-gr --no-graph-reuse --use-cuda-graph --no-use-cuda-graph", kSwitch, kComputing,
             "steps are planned once, and a GPU replays them as graphs"),
    unneeded("-khad --k-cache-hadamard", kSwitch, kComputing, "the cache's type decides whether keys are rotated"),
    unneeded("-amb --attention-max-batch", "MIB", kComputing, "attention needs no buffer that grows with the context"),
    unneeded("-mla --mla-use", "N", kComputing, "no supported model has latent attention"),
    unneeded("--f16 --low-vram", kSwitch, kServe, "types come from the file, and memory is planned"),
    unneeded("--model-path --architectures", "NAME", kServe, "the GGUF file says all of this"),
    unneeded("--backend-type --kt-method", "NAME", kServe, "there is one engine"),
    unneeded("--kt-num-gpu-experts --kt-expert-placement-strategy", "VALUE", kServe,
             "a GPU's spare memory holds the experts that were used last"),
    unneeded("--kt-max-deferred-experts-per-token", "N", kServe, "no expert is ever deferred"),
};

constexpr Option warned(std::string_view names, FlagValue value, std::string_view reason) {
  return {.names = names, .value = value, .commands = kGenerating, .help = reason, .support = SupportLevel::Warned};
}

constexpr Option kWarnedOptions[] = {
    warned("-mm --mmproj -mmu --mmproj-url", "PROJECTOR", "Tandem is text only, and puts a placeholder for each image"),
    warned("-ser --smart-expert-reduction", "A,B", "no expert is ever dropped, so answers are the whole model's"),
};

constexpr Option kRefusedOptions[] = {
    refused("--lora --lora-scaled", "ADAPTER", kComputing, "adapters are not applied; merge it into the model"),
    refused("--control-vector --control-vector-scaled", "VECTOR", kComputing, "control vectors are not applied"),
    refused("--mirostat", "N", kGenerating, "Tandem lacks that sampler", "0"),
    refused("--xtc-probability --dynatemp-range", "F", kGenerating, "Tandem lacks that sampler", "0"),
    refused("--top-nsigma --top-n-sigma", "F", kGenerating, "Tandem lacks that sampler", "-1 0"),
    refused("--rerank --reranking", kSwitch, kServe, "Tandem has no route for reranking"),
    refused("--ssl-key-file --ssl-cert-file", kFile, kListening,
            "it asks for TLS, which Tandem lacks; put a proxy that speaks TLS in front"),
    refused("--rpc", "SERVERS", kComputing, "machines are joined by mpirun here"),
};

}  // namespace

std::span<const Option> unneeded_options() { return kUnneededOptions; }
std::span<const Option> warned_options() { return kWarnedOptions; }
std::span<const Option> refused_options() { return kRefusedOptions; }

}  // namespace tandem::config
