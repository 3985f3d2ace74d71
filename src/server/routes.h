#pragma once

#include "server/call.h"
#include "server/service.h"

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
void post_tokenize(const Service& service, Call& call);
void post_detokenize(const Service& service, Call& call);

void get_health(const Service& service, Call& call);
void get_models(const Service& service, Call& call);
void get_model(const Service& service, Call& call);
void get_props(const Service& service, Call& call);
void get_slots(const Service& service, Call& call);
void get_metrics(const Service& service, Call& call);
void get_status(const Service& service, Call& call);

}  // namespace tandem::server
