// Prints the service's OpenAPI document, from the worker's table of operations. The build embeds it
// in the front, which must not link the engine.

#include "base/console.h"
#include "service/worker/openapi.h"

int main() {
  using namespace stockade;
  try {
    print(service::openapi_document(service::all_operations()));
    return 0;
  } catch (...) {
    tell(current_error());
    return 1;
  }
}
