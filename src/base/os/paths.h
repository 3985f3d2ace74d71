#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <system_error>

/// The user's folders, and what std::filesystem does differently or not at all on Windows.
namespace tandem {

/// $HOME, or %USERPROFILE% on Windows.
std::optional<std::filesystem::path> home_folder();
/// Where programs keep their caches: $XDG_CACHE_HOME or else ~/.cache, and %LOCALAPPDATA% on Windows.
std::optional<std::filesystem::path> user_cache_folder();

/// Whether this system can give a file this name, which has no folder. Windows forbids some characters and endings,
/// and the names of devices.
bool is_possible_file_name(std::string_view name);

/// Whether `path` names another machine or a device, as \\host\share does on Windows. Merely looking at such a path
/// sends the user's credentials there.
bool is_network_path(const std::filesystem::path& path);

/// The file that the decoded path of a file:// URL names. On Windows the slash before a drive is dropped.
std::filesystem::path path_in_url(std::string_view text);

/// The absolute path of an existing file, with all links followed.
std::filesystem::path real_path(const std::filesystem::path& path, std::error_code& error);

/// Makes `link` another name for the file `target`, which is absolute or starts at the link's folder. It is a symbolic
/// link, but a hard one on Windows, where only administrators may make the other kind.
std::error_code link_file(const std::filesystem::path& target, const std::filesystem::path& link);

/// Whether `path` itself is a symbolic link, or on Windows a junction.
bool is_link(const std::filesystem::path& path);
/// Whether `path` itself is a Unix socket.
bool is_socket_file(const std::filesystem::path& path);
/// How many hard links a file has, or 0 if that is unknown.
uint64_t count_names(const std::filesystem::path& path);

/// Renames over any file at `to`, even if that is open.
std::error_code replace_file(const std::filesystem::path& from, const std::filesystem::path& to);
/// Deletes a file or a link, even if it is open or mapped. One that is not there is an error.
std::error_code delete_file(const std::filesystem::path& path);

/// For a file or a folder, and as fine as the file system keeps it. On failure it is the earliest time.
std::filesystem::file_time_type modification_time(const std::filesystem::path& path, std::error_code& error);
std::error_code set_modification_time(const std::filesystem::path& path, std::filesystem::file_time_type time);

}  // namespace tandem
