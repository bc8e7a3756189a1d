// Lists the storage that stages and actions read and write.
#include "gpu/launcher.h"

void touches_add(Graph *graph, Touches *touches, Touch touch) {
    LIST_EACH (known, *touches)
        if (known->storage == touch.storage && known->writes >= touch.writes) return;
    LIST_PUSH(graph->arena, *touches, touch);
}

void touches_of_stage(Graph *graph, const Stage *stage, Touches *touches) {
    LIST_EACH (output, stage->outputs)
        touches_add(graph, touches, (Touch){output->place->frame->storage, true});
    LIST_EACH (read, stage->reads)
        touches_add(graph, touches, (Touch){(*read)->frame->storage, false});
}

void touches_of_action(Graph *graph, const Action *action, Touches *touches) {
    Nodes reads = action_reads(graph, action);
    LIST_EACH (read, reads) touches_add(graph, touches, (Touch){(*read)->frame->storage, false});
    if (action->kind == ACTION_INVOKE)
        LIST_EACH (each, action->source->instance->parameters)
            touches_add(
                graph, touches,
                (Touch){each->storage, each->storage == action->source->view->frame->storage});
    LIST_EACH (stage, action->stages) touches_of_stage(graph, *stage, touches);
    LIST_EACH (inner, action->body) touches_of_action(graph, *inner, touches);
    LIST_EACH (inner, action->otherwise) touches_of_action(graph, *inner, touches);
}
