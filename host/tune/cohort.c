#include "host/tune/cohort.h"

#include "host/tune/ledger.h"

static const struct station *roomiest_of(station_list stations, const struct record_key *kind)
{
    const struct station *roomiest = NULL;
    for (int i = 0; i < stations.count; i++)
        if (same_machine(&stations.items[i]->kind, kind) &&
            (!roomiest || stations.items[i]->memory_free > roomiest->memory_free))
            roomiest = stations.items[i];
    return roomiest;
}

struct cohort *cohort_create(struct tuning *tuning, const struct record_key *kind, station_list stations,
                             struct error *err)
{
    const struct station *roomiest = roomiest_of(stations, kind);
    struct cohort *cohort = arena_copy(tuning->arena, &(struct cohort){.kind = *kind}, sizeof *cohort);
    for (int i = 0; roomiest && i < tuning->tunables.count; i++) {
        const struct subject *subject =
            subject_create(tuning->arena, &tuning->tunables.items[i], &roomiest->board.target, kind->threads, err);
        if (!subject)
            return NULL;
        struct study *study =
            study_create(tuning->arena, subject, kind->emulated, tuning->log, &tuning->goal, tuning->policy);
        LIST_PUSH(tuning->arena, tuning->studies, study);
        LIST_PUSH(tuning->arena, cohort->studies, study);
        study->stranded = !station_suits(roomiest, study);
        if (study->stranded && study_has_work(study) && !ledger_enter_shortage(tuning, study, roomiest, err))
            return NULL;
    }
    return cohort;
}
