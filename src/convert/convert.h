#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string_view>

#include "quant/type.h"

namespace tandem::convert {

/// Part of the names of cached conversions. Raise it whenever the same checkpoint would give different answers.
inline constexpr int kRevision = 1;

/// The files that a conversion reads, where they exist, besides the safetensors and their index.
inline constexpr std::array<std::string_view, 8> kDescriptionFiles{
    "config.json",     "generation_config.json",  "tokenizer.json",      "tokenizer_config.json",
    "tokenizer.model", "special_tokens_map.json", "chat_template.jinja", "chat_template.json"};

/// The output type spelt "f16", "bf16" or "q8_0", in either case.
std::optional<quant::Type> parse_output_type(std::string_view name);

/// Writes the Hugging Face checkpoint in `folder` as a GGUF, holding only a few MiB of weights at a time. `type` is
/// F16, BF16 or Q8_0; empty keeps the checkpoint's own 16-bit type, and gives F16 for F32.
void convert_folder(const std::filesystem::path& folder, const std::filesystem::path& output,
                    std::optional<quant::Type> type);

/// The type that convert_folder() chooses when it is given none.
quant::Type own_type(const std::filesystem::path& folder);

/// These throw what convert_folder() would, but need no weights: the first reads only config.json, and the second
/// the tokenizer's files too.
void check_config(const std::filesystem::path& folder);
void check_vocabulary(const std::filesystem::path& folder);

}  // namespace tandem::convert
