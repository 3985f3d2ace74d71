#include <algorithm>
#include <iostream>
#include <thread>

#include <fmt/ranges.h>

#include "app/cli/agents.h"
#include "app/cli/commands.h"
#include "app/cli/server_client.h"
#include "app/config/option_groups.h"
#include "base/os/child_process.h"
#include "base/os/private_files.h"
#include "base/os/process.h"
#include "base/sizes.h"
#include "base/text.h"
#include "session/pull.h"
#include "weights/hub/store.h"

namespace tandem::cli {
namespace {

constexpr std::chrono::milliseconds kPollTime{50};

/// Agents' first prompts take up to 20,000 tokens.
constexpr size_t kLeastAgentContext = 32768;

const std::string& only_choice(const std::vector<std::string>& names, std::string_view holder) {
  if (names.empty()) fail<UsageError>("{} has no model; name one with -hf USER/REPO or -m FILE.gguf", holder);
  if (names.size() > 1) fail<UsageError>("{} has several models; add -m and one of {}", holder, fmt::join(names, ", "));
  return names.front();
}

/// Of the entries of /v1/models: the only one that is loaded, or else the only one.
std::string obvious_model(const std::vector<Field>& models, std::string_view holder) {
  std::vector<std::string> all, loaded;
  for (const Field& model : models) {
    all.push_back(model["id"].string());
    if (model["meta"]) loaded.push_back(all.back());
  }
  return loaded.size() == 1 ? loaded.front() : only_choice(all, holder);
}

std::string only_stored_model() {
  std::vector<std::string> names;
  for (const hub::StoredModel& model : hub::list_models()) {
    if (model.fault.empty() && !model.is_companion) names.push_back(model.name);
  }
  return only_choice(names, "no server is running, and the store");
}

bool is_about_log(const config::Option& option) {
  return std::ranges::any_of(config::log_options(), [&](const config::Option& other) { return &other == &option; });
}

/// Finds or starts a server, and runs the agent against it.
class Launcher {
 public:
  explicit Launcher(const config::Config& config) : config_(config), client_(config, [this] { return is_stopped(); }) {}

  /// Returns the agent's exit status.
  int run(const std::filesystem::path& program) {
    ChildCommand command{program, config_.launch.agent_arguments, {}, {}};
    try {
      const std::optional<std::string> running = find_model();
      const Endpoint endpoint = describe(running ? *running : start_server());
      connect_agent(config_.launch.agent, endpoint, scratch(), command);
    } catch (const Error&) {
      if (!is_stopped()) throw;
    }
    if (const std::optional<int> stopped = stop_status()) return *stopped;
    if (client_.is_loopback()) bypass_proxies(command);

    ChildProcess agent(command);
    std::optional<int> status;
    while (!(status = agent.wait(kPollTime))) {
      if (trap_->take_termination()) agent.ask_to_stop();
    }
    if (const std::optional<int> early = server_ ? server_->wait({}) : std::nullopt) {
      relay_log();
      log::error("the server ended before the agent, with status {}; --log-file keeps its log", *early);
    }
    return *status;
  }

 private:
  /// The folder for temporary files. Until it is first needed, there is nothing to clean up, and a signal simply ends
  /// the process.
  const std::filesystem::path& scratch() {
    if (!trap_) trap_.emplace();
    if (!folder_) folder_.emplace();
    return folder_->path();
  }

  std::filesystem::path log_file() { return scratch() / "server.log"; }

  std::optional<int> stop_status() const { return trap_ ? trap_->stop_status() : std::nullopt; }
  bool is_stopped() const { return stop_status().has_value(); }

  bool is_given(std::string_view flag) const {
    const config::Option* option = config::find_option(flag, config::kServe);
    return std::ranges::count(config_.launch.flags, option, &config::GivenFlag::option) > 0;
  }

  bool names_port() const { return is_given("--port") || is_given("--address"); }

  /// The entries of /v1/models, once the server has loaded what it starts with.
  std::vector<Field> served_models() {
    for (bool is_first = true; !is_stopped(); is_first = false) {
      const ServerClient::Answer answer = client_.get("/v1/models");
      if (answer.status == 200) return answer.body["data"].items();
      if (!answer.is_loading()) fail("the server at {} says: {}", client_.address(), answer.complaint());
      if (is_first) log::info("waiting for the server at {} to load its model", client_.address());
      std::this_thread::sleep_for(4 * kPollTime);
    }
    fail("stopped");
  }

  /// The id under which the server has the model of -m or -hf. A server with one model answers to any name, so this
  /// goes by its list, and by the files that it has loaded.
  std::optional<std::string> id_of_named(const std::vector<Field>& models) const {
    std::error_code error;
    std::filesystem::path file = config_.source.path;
    std::vector<std::string> names;
    if (config_.source.is_stored && !is_given("-a"))
      names.push_back(hub::canonical_name(config_.serving.aliases.front()));
    if (!std::filesystem::exists(file, error)) {
      const std::string name = file.empty() ? config_.source.repository : file.string();
      if (!config_.source.file.empty()) return std::nullopt;
      names.push_back(hub::canonical_name(name));
      const std::vector<hub::StoredModel> store = hub::list_models();
      if (const hub::StoredModel* stored = hub::find_model(store, name)) {
        names.push_back(hub::canonical_name(stored->name));
        file = stored->path;
      }
    }
    const auto is_named = [&](const Field& name) {
      return std::ranges::count(names, hub::canonical_name(name.string())) > 0;
    };
    for (const Field& model : models) {
      if (is_named(model["id"]) || std::ranges::any_of(model["aliases"].items(), is_named)) return model["id"].string();
    }
    for (const Field& model : models) {
      if (!model["meta"] && models.size() > 1) continue;
      const std::string& id = model["id"].string();
      if (std::filesystem::equivalent(file, properties_of(id)["model_path"].string_or(""), error)) return id;
    }
    return std::nullopt;
  }

  /// The model to use, if a running server has it.
  std::optional<std::string> find_model() {
    const bool is_url = config_.server.host.find("://") != std::string::npos;
    if (config_.server.port == 0 && !is_url) return std::nullopt;
    std::optional<bool> is_tandem = false;
    try {
      is_tandem = client_.is_tandem();
    } catch (const Error&) {
      if (is_url || names_port()) throw;
    }
    if (is_tandem != true) {
      if (is_url) fail("no Tandem server answers at {}; start one there, or leave out --host", client_.address());
      if (is_tandem && names_port()) fail("{} is not a Tandem server; choose another --port", client_.address());
      return std::nullopt;
    }
    const std::vector<Field> models = served_models();
    const std::string holder = "the server at " + client_.address();
    std::optional<std::string> id = config_.names_model() ? id_of_named(models) : obvious_model(models, holder);
    if (!id && (is_url || names_port()))
      fail("{} does not have that model; leave out -m and -hf, or start another server with --port 0", holder);
    if (id) warn_of_unused_flags();
    return id;
  }

  void warn_of_unused_flags() const {
    constexpr std::array<std::string_view, 7> kUsed{"--host",         "--port",      "--address",   "--api-key",
                                                    "--api-key-file", "--admin-key", "--api-prefix"};
    for (const config::GivenFlag& flag : config_.launch.flags) {
      if (flag.option->has(config::kNamesModel) || is_about_log(*flag.option)) continue;
      const std::string_view name = split(flag.option->names, ' ').front();
      if (std::ranges::count(kUsed, name) == 0)
        log::warn("{} has no effect, since a server is running; --port 0 starts another", name);
    }
  }

  /// Returns the model to use. Without --port the server takes a free one, so that no other client comes to rely on it.
  std::string start_server() {
    ChildCommand command{own_program(), {"serve"}, {}, {}};
    const auto add = [&](const std::vector<std::string>& words) {
      command.arguments.insert(command.arguments.end(), words.begin(), words.end());
    };
    for (const config::GivenFlag& flag : config_.launch.flags) add(flag.words);
    if (!config_.names_model() && !config_.catalog.names_models()) add({"-m", only_stored_model()});
    if (!is_given("--host") && !is_given("--address")) add({"--host", "127.0.0.1"});
    if (!names_port()) add({"--port", "0"});
    // The log tells the port.
    add({"--log-colors", "off", "-lv", config_.log_level == log::Level::Debug ? "4" : "3"});
    // Here, where the download's progress shows.
    if (!config_.source.repository.empty()) session::pull_model(config_.source, !config_.vision.is_off);

    command.output_file = log_file();
    log::info("starting a server; its log is {} while it runs", log_file().string());
    write_private_file(log_file(), {});
    server_.emplace(command);
    std::optional<std::string> url;
    while (!url && !is_stopped()) {
      const std::optional<int> status = server_->wait(kPollTime);
      url = relay_log();
      if (status) fail("the server did not start (status {})", *status);
    }
    if (url) client_.move_to(*url);
    const std::vector<Field> models = served_models();
    return config_.names_model() && !models.empty() ? models.front()["id"].string()
                                                    : obvious_model(models, "the new server");
  }

  /// Shows the server's new warnings and errors, or with -v all new lines. Returns its URL if that is among them.
  std::optional<std::string> relay_log() {
    constexpr std::string_view kReady = "info: listening on ";
    const std::string text = read_file(log_file(), kGiB);
    const size_t end = std::max(text.rfind('\n') + 1, relayed_);
    std::optional<std::string> url;
    for (const std::string_view line : split(std::string_view(text).substr(relayed_, end - relayed_), '\n')) {
      if (line.starts_with(kReady)) url = line.substr(kReady.size());
      const log::Level level = line.starts_with("error")     ? log::Level::Error
                               : line.starts_with("warning") ? log::Level::Warning
                                                             : log::Level::Debug;
      if (level >= config_.log_level && !line.empty()) std::cerr << printable(line) << '\n';
    }
    relayed_ = end;
    return url;
  }

  /// This loads the model if need be.
  Field properties_of(const std::string& id) const {
    const ServerClient::Answer answer = client_.get("/props?model=" + percent_encode(id), std::chrono::seconds(0));
    if (answer.status != 200) fail("the server at {} says: {}", client_.address(), answer.complaint());
    return answer.body;
  }

  Endpoint describe(const std::string& id) const {
    log::info("{} will use {} at {}", config_.launch.agent, id, client_.address());
    const Field properties = properties_of(id);
    const auto context = static_cast<size_t>(properties["default_generation_settings"]["n_ctx"].integer(1));
    const bool takes_images = properties["modalities"]["vision"].boolean_or(false);
    const bool needs_tools = config_.launch.agent != "aider";
    if (needs_tools && context < kLeastAgentContext)
      log::warn("a context of {} tokens is small for an agent; serve the model with -c 65536 or more", context);
    if (needs_tools && !properties["chat_template_caps"]["supports_tools"].boolean_or(true))
      log::warn("the model's template has no tools, so the agent may do little; choose a model trained for them");
    return {client_.address(), client_.key(), id, context, takes_images};
  }

  /// A proxy would get the prompts and the key, and could not reach the server.
  static void bypass_proxies(ChildCommand& command) {
    for (const auto& [name, other] : {std::pair{"NO_PROXY", "no_proxy"}, {"no_proxy", "NO_PROXY"}}) {
      const std::string theirs = environment_variable(name).value_or(environment_variable(other).value_or(""));
      command.variables[name] =
          theirs == "*" ? theirs : theirs + (theirs.empty() ? "" : ",") + "127.0.0.1,localhost,::1";
    }
  }

  const config::Config& config_;
  std::optional<StopTrap> trap_;
  ServerClient client_;
  std::optional<ScratchFolder> folder_;
  size_t relayed_ = 0;
  std::optional<ChildProcess> server_;  ///< Only if this command started it.
};

}  // namespace

void launch(const config::Config& config) {
  const std::filesystem::path program = find_agent(config.launch.agent);
  if (parse_integer(environment_variable("OMPI_COMM_WORLD_SIZE").value_or("1")) > 1)
    fail<UsageError>("launch does not run under mpirun; run `tandem serve` there, and launch beside it");
  if (config.server.host.ends_with(".sock"))
    fail<UsageError>("agents cannot reach a Unix socket; give --host 127.0.0.1");
  if (const int status = Launcher(config).run(program); status != 0) throw ExitStatus(status);
}

}  // namespace tandem::cli
