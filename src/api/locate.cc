#include "api/locate.h"

#include <arrow/util/uri.h>
#include <arrow/util/utf8.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "headrace/error.h"
#include "io/labels.h"
#include "os/wire.h"

namespace headrace::data::detail {
namespace {

std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(*-mt-unsafe)
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

/// The pyarrow wheel's OpenSSL looks for certificates only where its builder's system had them.
std::string certificate_file() {
  if (std::string given = variable({"AWS_CA_BUNDLE", "SSL_CERT_FILE"}); !given.empty())
    return given;
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return {};
}

S3Files s3_from_environment(bool is_anonymous) {
  S3Files s3{.endpoint = variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}),
             .anonymous = is_anonymous,
             .profile = variable({"AWS_PROFILE"}) + " " + variable({"AWS_ACCESS_KEY_ID"}),
             .certificate_file = certificate_file()};
  // On AWS itself the bucket says where it is, which need not be the user's usual region.
  if (!s3.endpoint.empty()) s3.region = variable({"AWS_REGION", "AWS_DEFAULT_REGION"});
  return s3;
}

bool strip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::pair<FileSystemSpec, std::string> locate_one(std::string_view path) {
  if (strip(path, "s3://")) {
    const bool is_anonymous = strip(path, "anonymous@");
    path = path.substr(0, path.find_last_not_of('/') + 1);
    // The text is not shown, as it may hold a secret.
    if (path.empty() || path.substr(0, path.find('/')).find_first_of(":@") != std::string::npos) {
      throw Error(ErrorKind::kInvalid,
                  "an s3:// path must start with a bucket's name, or with anonymous@ and that. "
                  "Credentials come from the AWS_ variables");
    }
    return {s3_from_environment(is_anonymous), std::string(path)};
  }
  strip(path, "file://");
  if (const size_t end = path.find("://"); end != std::string::npos && end < path.find('/')) {
    throw Error(ErrorKind::kInvalid, "the C++ API reads local paths and s3://, and not " +
                                         std::string(path.substr(0, end + 3)));
  }
  if (path.empty()) throw Error(ErrorKind::kNotFound, "an empty path was given");
  std::error_code problem;
  std::filesystem::path full = std::filesystem::absolute(path, problem);
  // ".." may follow a symbolic link.
  if (std::ranges::count(full, "..") > 0) full = std::filesystem::weakly_canonical(full, problem);
  if (problem) throw Error(ErrorKind::kIo, std::string(path) + ": " + problem.message());
  full = full.lexically_normal();
  return {LocalFiles{}, (full.has_filename() ? full : full.parent_path()).string()};
}

bool is_text(const std::string& text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

std::string unescaped(const std::string& text) {
  // A "+" is a space only in a query.
  std::string kept;
  for (const char letter : text) kept += letter == '+' ? "%2B" : std::string(1, letter);
  std::string plain = arrow::util::UriUnescape(kept);
  if (is_text(plain)) return plain;
  if (is_text(text)) return text;  // no writer's escape, but a name such as "100%ace"
  throw Error(ErrorKind::kInvalid,
              "the folder " + text + " is not UTF-8. Rename it, or set hive_partitioning to false");
}

}  // namespace

Location locate(const std::vector<std::string>& paths) {
  if (paths.empty()) throw Error(ErrorKind::kNotFound, "no path was given");
  Location location{locate_one(paths.front()).first};
  for (const std::string& path : paths) {
    auto [files, inside] = locate_one(path);
    if (wire::encode(files) != wire::encode(location.files)) {
      throw Error(ErrorKind::kInvalid,
                  paths.front() + " and " + path + " need different file systems or settings");
    }
    location.paths.push_back(std::move(inside));
  }
  return location;
}

void add_hive_labels(Listing& listing) {
  std::vector<std::string> keys;
  std::vector<std::map<std::string, std::optional<std::string>>> values;
  for (const FileEntry& file : listing.files) {
    auto& own = values.emplace_back();
    for (const auto& level : std::filesystem::path(file.path).parent_path()) {
      const std::string& name = level.native();
      if (std::ranges::count(name, '=') != 1 || name.front() == '=') continue;
      const std::string key = unescaped(name.substr(0, name.find('=')));
      std::string value = unescaped(name.substr(name.find('=') + 1));
      own[key] = value == kHiveNull ? std::nullopt : std::optional(std::move(value));
      if (std::ranges::count(keys, key) == 0) keys.push_back(key);
    }
  }
  for (auto own = values.begin(); FileEntry& file : listing.files) {
    for (const std::string& key : keys)
      file.labels.push_back({key, Label::Kind::kText, (*own)[key]});
    ++own;
  }
}

}  // namespace headrace::data::detail
