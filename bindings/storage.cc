// File systems, and listing them.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "hosted_file_system.h"
#include "io/listing.h"
#include "io/requests.h"
#include "io/s3_file_system.h"
#include "io/s3_gate.h"
#include "os/wire.h"

namespace headrace::bindings {
namespace {

FileSystemSpec s3_spec(const nb::kwargs& given) {
  S3Files s3;
  const auto take = [&]<class T>(const char* name, T& field) { field = nb::cast<T>(given[name]); };
  take("endpoint", s3.endpoint);
  take("scheme", s3.scheme);
  take("region", s3.region);
  take("anonymous", s3.anonymous);
  take("access_key", s3.access_key);
  take("secret_key", s3.secret_key);
  take("session_token", s3.session_token);
  take("profile", s3.profile);
  take("virtual_addressing", s3.virtual_addressing);
  take("certificate_file", s3.certificate_file);
  take("certificate_folder", s3.certificate_folder);
  take("connect_seconds", s3.connect_seconds);
  take("stall_seconds", s3.stall_seconds);
  take("attempts", s3.attempts);
  open_s3(s3);  // from here on, shutting the SDK down is ours to do
  return s3;
}

/// Decoded as os.fsdecode does, since a local name need not be UTF-8.
nb::list paths_of(const Listing& listing) {
  nb::list paths;
  for (const FileEntry& file : listing.files) {
    paths.append(
        checked(PyUnicode_DecodeFSDefaultAndSize(file.path.data(), std::ssize(file.path))));
  }
  return paths;
}

Listing files_at(const Listing& listing, const std::vector<size_t>& indices) {
  Listing chosen{.id = listing.id};
  for (const size_t index : indices) chosen.files.push_back(listing.files.at(index));
  return chosen;
}

Listing with_label(Listing listing, const std::string& name, Label::Kind kind,
                   std::vector<std::optional<std::string>> texts) {
  texts.resize(listing.files.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    listing.files[i].labels.push_back({name, kind, std::move(texts[i])});
  }
  return listing;
}

}  // namespace

void bind_storage(nb::module_& module) {
  host_file_systems(open_hosted);
  nb::class_<FileSystemSpec>(module, "FileSystemSpec")
      .def_static("local", [] { return FileSystemSpec(); })
      .def_static("s3", s3_spec)
      .def_static("hosted", [](std::string prefix, const nb::bytes& payload, int32_t attempts) {
        return FileSystemSpec(HostedFiles{std::move(prefix), to_string(payload), attempts});
      });
  nb::enum_<Label::Kind>(module, "LabelKind")
      .value("TEXT", Label::Kind::kText)
      .value("INTEGER", Label::Kind::kInteger)
      .value("FLOAT", Label::Kind::kFloat)
      .value("BOOL", Label::Kind::kBool)
      .value("PATH", Label::Kind::kPath);
  nb::class_<Listing>(module, "Listing")
      .def("files_at", files_at)
      .def("with_label", with_label)
      .def_prop_ro("label_names",
                   [](const Listing& listing) {
                     std::vector<std::string> names;
                     for (const Label& label : listing.files.at(0).labels)
                       names.push_back(label.name);
                     return names;
                   })
      .def_prop_ro("paths", paths_of)
      .def_prop_ro("stamps",
                   [](const Listing& listing) {
                     nb::list stamps;
                     for (const FileEntry& file : listing.files) {
                       stamps.append(nb::make_tuple(file.size, file.modified));
                     }
                     return stamps;
                   })
      .def("__getstate__", [](const Listing& listing) { return to_bytes(wire::encode(listing)); })
      .def("__setstate__", [](Listing& listing, const nb::bytes& state) {
        new (&listing) Listing(wire::decode<Listing>(to_string(state)));
      });
  module.def("list_files", [](const FileSystemSpec& spec, const std::vector<nb::bytes>& encoded,
                              const std::vector<std::string>& extensions, bool compressed,
                              bool ignores_missing) {
    const std::vector<std::string> paths = to_strings(encoded);
    const GilReleased released;
    const HeedsSignals heeds;
    return list_files(open_file_system(spec), paths, {extensions, compressed, ignores_missing});
  });
  module.def("make_s3_client", [](const nb::callable& make) {
    std::optional<S3Turn> turn;
    {
      const GilReleased released;
      turn.emplace(S3Turn::For::kNewClient);
    }
    return make();
  });
  module.def(
      "finish_storage",
      [] {
        finish_requests();
        finish_s3();
      },
      WithoutGil());
}

}  // namespace headrace::bindings
