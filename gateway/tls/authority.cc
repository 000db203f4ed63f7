#include "gateway/tls/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <vector>

#include "base/address.h"
#include "base/digest.h"

namespace stockade::gateway {
namespace {

using openssl::must;
using Extensions = std::vector<std::pair<int, std::string>>;

constexpr long kDay = 24L * 3600;
constexpr size_t kMostIssued = 1024;

openssl::Key make_key() {
  return openssl::Key(must(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), "make a key"));
}

// With no issuer, the certificate is self-signed. Strict verifiers want both key identifiers.
openssl::Certificate issue(const std::string& name, EVP_PKEY* key, X509* issuer,
                           EVP_PKEY* issuer_key, Extensions extensions) {
  constexpr const char* kAction = "make a certificate";
  openssl::Certificate made(must(X509_new(), kAction));
  X509* const certificate = made.get();
  if (!issuer) issuer = certificate;
  const std::string serial = "\x01" + random_bytes(15);
  must(X509_set_version(certificate, X509_VERSION_3), kAction);
  must(ASN1_STRING_set(X509_get_serialNumber(certificate), serial.data(),
                       static_cast<int>(serial.size())),
       kAction);
  must(X509_gmtime_adj(X509_getm_notBefore(certificate), -kDay), kAction);
  must(
      X509_gmtime_adj(X509_getm_notAfter(certificate), (issuer == certificate ? 3650 : 365) * kDay),
      kAction);
  must(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                  unsigned_data(name),
                                  std::min(static_cast<int>(name.size()), ub_common_name), -1, 0),
       kAction);
  must(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)), kAction);
  must(X509_set_pubkey(certificate, key), kAction);

  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  extensions.insert(extensions.end(), {{NID_subject_key_identifier, "hash"},
                                       {NID_authority_key_identifier, "keyid:always"}});
  for (const auto& [id, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, openssl::Freer<X509_EXTENSION_free>> extension(
        must(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), kAction));
    must(X509_add_ext(certificate, extension.get(), -1), kAction);
  }
  must(X509_sign(certificate, issuer_key, EVP_sha256()), kAction);
  return made;
}

}  // namespace

Authority::Authority()
    : key_(make_key()),
      server_key_(make_key()),
      certificate_(issue("Stockade task " + hex(random_bytes(6)), key_.get(), nullptr, key_.get(),
                         {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                          {NID_key_usage, "critical,keyCertSign,cRLSign"}})) {}

std::string Authority::certificate_pem() const {
  const openssl::Buffer text(must(BIO_new(BIO_s_mem()), "write a certificate"));
  must(PEM_write_bio_X509(text.get(), certificate_.get()), "write a certificate");
  char* bytes = nullptr;
  const size_t size = BIO_get_mem_data(text.get(), &bytes);
  return {bytes, size};
}

void Authority::present_certificate(SSL* session, const std::string& host) {
  if (issued_.size() == kMostIssued) issued_.clear();
  openssl::Certificate& certificate = issued_[host];
  if (!certificate) {
    const std::string names = host == "localhost" ? "DNS:localhost,IP:127.0.0.1,IP:::1"
                                                  : (Address::parse(host) ? "IP:" : "DNS:") + host;
    certificate = issue(host, server_key_.get(), certificate_.get(), key_.get(),
                        {{NID_basic_constraints, "critical,CA:FALSE"},
                         {NID_key_usage, "critical,digitalSignature"},
                         {NID_ext_key_usage, "serverAuth"},
                         {NID_subject_alt_name, names}});
  }
  must(SSL_use_cert_and_key(session, certificate.get(), server_key_.get(), nullptr, 1),
       "use a certificate");
}

}  // namespace stockade::gateway
