#include "host/cost/model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xgboost/c_api.h>

/* One thread: the other cores may be measuring, and a process that has run OpenMP threads cannot safely fork. */
static const char *const parameters[][2] = {
    {"objective", "reg:squarederror"},
    {"tree_method", "exact"},
    {"max_depth", "5"},
    {"eta", "0.25"},
    {"min_child_weight", "2"},
    {"base_score", "0"},
    {"colsample_bytree", "0.7"},
    {"nthread", "1"},
    {"verbosity", "0"},
    {"seed", "0"},
};

static bool succeeded(int status, struct error *err)
{
    return status == 0 || error_set(err, ERROR_WORK, "XGBoost: %s", XGBGetLastError());
}

static bool make_matrix(const struct features rows[], int count, DMatrixHandle *out, struct error *err)
{
    return succeeded(XGDMatrixCreateFromMat_omp(rows->values, (bst_ulong)count, FEATURE_COUNT, NAN, out, 1), err);
}

static bool boost(struct model *model, DMatrixHandle matrix, int rounds, struct error *err)
{
    bool ok = succeeded(XGBoosterCreate(&matrix, 1, &model->booster), err);
    for (int i = 0; ok && i < COUNT_OF(parameters); i++)
        ok = succeeded(XGBoosterSetParam(model->booster, parameters[i][0], parameters[i][1]), err);
    for (int round = 0; ok && round < rounds; round++)
        ok = succeeded(XGBoosterUpdateOneIter(model->booster, round, matrix), err);
    return ok;
}

bool model_train(struct model *model, const struct features rows[], const float labels[], int count, int rounds,
                 struct error *err)
{
    DMatrixHandle matrix;
    model_free(model);
    if (!make_matrix(rows, count, &matrix, err))
        return false;
    bool ok = succeeded(XGDMatrixSetFloatInfo(matrix, "label", labels, (bst_ulong)count), err) &&
              boost(model, matrix, rounds, err);
    XGDMatrixFree(matrix);
    return ok;
}

bool model_predict(const struct model *model, const struct features rows[], int count, float out[], struct error *err)
{
    static const char plain[] =
        "{\"type\":0,\"training\":false,\"iteration_begin\":0,\"iteration_end\":0,\"strict_shape\":false}";
    memset(out, 0, (size_t)count * sizeof *out);
    DMatrixHandle matrix;
    if (!model || !model->booster || !count)
        return true;
    if (!make_matrix(rows, count, &matrix, err))
        return false;
    const bst_ulong *shape;
    bst_ulong dimensions;
    const float *predictions;
    bool ok =
        succeeded(XGBoosterPredictFromDMatrix(model->booster, matrix, plain, &shape, &dimensions, &predictions), err);
    if (ok)
        memcpy(out, predictions, (size_t)count * sizeof *out);
    XGDMatrixFree(matrix);
    return ok;
}

struct label model_version(void)
{
    struct label label;
    int major, minor, patch;
    XGBoostVersion(&major, &minor, &patch);
    snprintf(label.text, sizeof label.text, "XGBoost %d.%d.%d", major, minor, patch);
    return label;
}

void model_free(struct model *model)
{
    if (model->booster)
        XGBoosterFree(model->booster);
    model->booster = NULL;
}
