#pragma once

#include "app/server/call.h"
#include "app/server/service.h"

/// Each answers its call, or throws before anything is sent.
namespace tandem::server {

void post_chat_completions(const Service& service, Call& call);
void post_apply_template(const Service& service, Call& call);
void post_responses(const Service& service, Call& call);
void post_messages(const Service& service, Call& call);
void post_count_tokens(const Service& service, Call& call);

void post_completions(const Service& service, Call& call);
void post_native_completion(const Service& service, Call& call);
void post_infill(const Service& service, Call& call);
void post_embeddings(const Service& service, Call& call);
void post_native_embeddings(const Service& service, Call& call);
void post_tokenize(const Service& service, Call& call);
void post_detokenize(const Service& service, Call& call);

void get_health(const Service& service, Call& call);
void get_models(const Service& service, Call& call);
void get_model(const Service& service, Call& call);
void get_props(const Service& service, Call& call);
void get_slots(const Service& service, Call& call);
void get_metrics(const Service& service, Call& call);
void get_status(const Service& service, Call& call);

class Registry;

void get_registry_health(Registry& registry, Call& call);
void get_registry_models(Registry& registry, Call& call);
void get_registry_model(Registry& registry, Call& call);
void post_load(Registry& registry, Call& call);
void post_unload(Registry& registry, Call& call);

/// The model that the call names, which the first loads if need be, and the second does not.
std::shared_ptr<const Service> use_model(Registry& registry, Call& call);
std::shared_ptr<const Service> watch_model(Registry& registry, Call& call);
/// The model of a server that has one, loaded again if need be. A failure to load it is a 503.
std::shared_ptr<const Service> use_only_model(Registry& registry, Call& call);

/// An entry of /v1/models, for a model that is loaded or one that is not; and the list of them.
Json describe_model(const Service& service);
Json describe_model(const std::string& id, int64_t created);
Json model_list(Json entries);

}  // namespace tandem::server
