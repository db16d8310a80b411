#include "client/cli/warm/extension.h"

#include "client/cli/warm/python_worker.h"

int kc_task_warm_extension(struct kc_task *task, const struct kc_warming *warming)
{
    json_auto_t *question =
        json_pack("{sO sb si sb}", "extension", task->entry, "check", warming->check != NULL,
                  "jobs", warming->jobs_per_extension, "no_wait", warming->no_wait);
    KC_CLEANUP(kc_python_worker_freep) struct kc_python_worker *worker = NULL;
    int rc = kc_python_worker_new(&worker, NULL, "kerncache._torch.warm", true);
    return rc < 0 ? rc : kc_python_worker_ask(worker, question, task);
}
