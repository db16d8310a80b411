#include "client/lib/core/request.h"

int kc_explain(const struct kc_request *request, struct kc_result **out)
{
    struct kc_request question = *request; /* it borrows the buffers */
    question.explain = true;
    struct kc_lease *never_granted;
    return request->kind == KC_SPEC_RECIPE ? kc_claim(&question, out, &never_granted)
                                           : kc_compile(&question, out);
}
